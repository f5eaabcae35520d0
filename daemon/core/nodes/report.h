#pragma once

#include "daemon/core/model/group.h"

namespace tether::core {

// What this node tells the others of the group's present attempt.
NodeReport report_of(const Group& group);

bool has_cleaned_up(const Group& group);

}  // namespace tether::core

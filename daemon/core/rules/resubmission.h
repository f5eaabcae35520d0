#pragma once

#include <string>

#include "daemon/core/model/events.h"

namespace tether::core {

// A new group that does again what an ended one did, or some of it. Throws Refusal.
Submit resubmission(const Group& group, const std::string& task, bool failed_only);

}  // namespace tether::core

#pragma once

#include "tether/group.h"

namespace tether::cli {

// For a batch that has ended and did not succeed, lists the failed items on stderr and, if
// `can_restart`, says how to run the rest again. For any other group it does nothing.
void say_failed_items(const Group& group, const GroupStatus& status, bool can_restart = true);

}  // namespace tether::cli

#pragma once

#include <vector>

#include "tether/group.h"

namespace tether::cli {

// The first 50 failed items of a batch that has ended. They come from `status` if it has its tasks,
// and else from the daemon.
std::vector<TaskStatus> failed_items(const Group& group, const GroupStatus& status);

// For a batch that has ended and did not succeed, lists those items on stderr and, if
// `can_restart`, says how to run the rest again.
void say_failed_items(const GroupStatus& status, const std::vector<TaskStatus>& items,
                      bool can_restart = true);

}  // namespace tether::cli

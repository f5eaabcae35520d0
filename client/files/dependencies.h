// The graph that the tasks' `after` makes.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "tether/spec.h"

namespace tether::files {

// Names, each of a task that comes after the next; the last is the first again. Empty if there is
// no cycle. Each name in an `after` must be a task's.
std::vector<std::string> find_cycle(const std::vector<TaskSpec>& tasks);

// Whatever came after a task that is removed comes after what that did.
void remove_tasks(std::vector<TaskSpec>& tasks, const std::set<std::string>& names);

}  // namespace tether::files

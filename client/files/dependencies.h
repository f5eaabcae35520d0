// The graph that the tasks' `after` makes.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "tether/spec.h"

namespace tether::files {

// The names on a cycle, in which each task waits for the next, with the first repeated at the end.
// Empty if there is none. Each name in an `after` must be a task's.
std::vector<std::string> find_cycle(const std::vector<TaskSpec>& tasks);

// Leaves only the tasks of these names, which must all be there, and those that they come after.
void keep_tasks(std::vector<TaskSpec>& tasks, std::vector<std::string> names);

// A task that waited for a removed one now waits for what that one waited for.
void remove_tasks(std::vector<TaskSpec>& tasks, const std::set<std::string>& names);

}  // namespace tether::files

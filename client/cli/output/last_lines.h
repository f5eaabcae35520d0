// The lines that a task printed just before it failed.
#pragma once

#include <string>
#include <vector>

#include "tether/group.h"

namespace tether::cli {

struct LastLines {
  std::string whose;  // The task, or the rank in it that has written them.
  std::vector<std::string> lines;
};

// Of the task that `cause` names. They leave out a launcher's report, and all that was printed once
// tether had begun to stop the task.
LastLines last_lines_of(const Group& group, const Cause& cause, const std::vector<Event>& events);

}  // namespace tether::cli

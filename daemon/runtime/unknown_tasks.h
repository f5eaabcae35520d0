// Attempts that still run, though the store does not list their groups as live. That happens when
// the database has been removed, or replaced by an older copy.
#pragma once

#include <string>
#include <vector>

#include "daemon/runtime/supervisor.h"

namespace tether::runtime {

struct UnknownTask {
  core::AttemptKey key;
  std::string description;
};

// Call it once the core has the stored groups, and before any is submitted. It reads the disk.
std::vector<UnknownTask> find_unknown_tasks(const Supervisor& supervisor);

// One line that names the first few.
std::string describe(const std::vector<UnknownTask>& tasks);

// Stops them, and names each in the log. `until_gone` is held until all have ended.
void stop_unknown_tasks(Supervisor& supervisor, const std::vector<UnknownTask>& tasks,
                        const Hold& until_gone);

}  // namespace tether::runtime

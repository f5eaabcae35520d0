// What the logs of a job that tether never ran say, in the terms of a group's status.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tether/status.h"

namespace tether::cli {

struct LogReport {
  struct Moment {
    std::string where;  // "line 120", or of several files "3/stderr.log:120".
    std::string task;   // Empty if the line names no rank.
    std::string what;
  };

  // Of a group, only `cause`, `first_failure` and `tasks`. A task is a rank.
  GroupStatus status;
  std::vector<std::string> files;
  std::uint64_t line_count = 0;
  std::vector<std::string> last_lines;
  bool are_last_lines_own = false;  // The culprit's, and not just those before the failure.
  std::vector<Moment> timeline;
  std::vector<std::string> unknowns;
};

// Each of `paths` is a file, a folder or "-". Throws std::runtime_error if one cannot be read.
LogReport report_on_logs(const std::vector<std::string>& paths);

}  // namespace tether::cli

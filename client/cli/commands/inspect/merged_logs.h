// Reads the output of several targets as one stream.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "tether/error.h"
#include "tether/group.h"

namespace tether::cli {

// Each is read by a thread and a call of its own.
inline constexpr std::size_t kMostLogTargets = 256;

struct LogSource {
  Target target;
  std::string prefix;  // For the names of its tasks.
};

// As Target::read_logs, in time order; when following, as far as the output has arrived. With a
// grouping, one target comes after the other. A task that several targets cover comes once, and
// each has an index of its own. If one target cannot be read, `on_error` is told and the others go
// on. Both handlers run on the calling thread.
void read_merged_logs(const std::vector<LogSource>& sources, const LogOptions& options,
                      const LogHandler& handler, const std::function<void(const Error&)>& on_error);

}  // namespace tether::cli

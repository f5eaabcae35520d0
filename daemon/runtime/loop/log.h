// The daemon's own log. Any thread may write to it.
#pragma once

#include <string>

namespace tether::runtime {

enum class LogLevel { debug, info, warning, error };

// From now on, writes to `file` (and two older ones, 4 MiB each), and also to stderr if asked. If
// stderr is the journal, lines go there with their priority.
void open_log(const std::string& file, LogLevel level, bool to_stderr);

void set_log_level(LogLevel level);

void log(LogLevel level, const std::string& message);

}  // namespace tether::runtime

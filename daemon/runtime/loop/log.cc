#include "daemon/runtime/loop/log.h"

#include <fmt/format.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/systemd_sink.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/text.h"

namespace tether::runtime {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance{"tetherd"};
  return instance;
}

spdlog::level::level_enum to_spdlog(LogLevel level) {
  switch (level) {
    case LogLevel::debug:
      return spdlog::level::debug;
    case LogLevel::info:
      return spdlog::level::info;
    case LogLevel::warning:
      return spdlog::level::warn;
    case LogLevel::error:
      break;
  }
  return spdlog::level::err;
}

bool stderr_is_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat info {};
  return stream != nullptr && ::fstat(STDERR_FILENO, &info) == 0 &&
         stream == fmt::format("{}:{}", info.st_dev, info.st_ino);
}

}  // namespace

void open_log(const std::string& file, LogLevel level, bool to_stderr) {
  auto& sinks = logger().sinks();
  if (to_stderr && stderr_is_journal()) {
    sinks.push_back(std::make_shared<spdlog::sinks::systemd_sink_mt>("tetherd"));
  } else if (to_stderr) {
    sinks.push_back(std::make_shared<spdlog::sinks::stderr_sink_mt>());
  }
  try {
    sinks.push_back(std::make_shared<spdlog::sinks::rotating_file_sink_mt>(file, 4 << 20, 2));
  } catch (const spdlog::spdlog_ex& error) {
    log(LogLevel::warning, error.what());  // A full disk must not keep the daemon from starting.
  }
  logger().set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
  set_log_level(level);
  logger().flush_on(spdlog::level::trace);
  logger().set_error_handler([](const std::string&) {});
}

void set_log_level(LogLevel level) { logger().set_level(to_spdlog(level)); }

void log(LogLevel level, const std::string& message) {
  logger().log(to_spdlog(level), spdlog::string_view_t{common::printable(message)});
}

}  // namespace tether::runtime

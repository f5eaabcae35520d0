#include "daemon/runtime/loop/log.h"

#include <fmt/format.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "common/fd.h"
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

// The journal adds the time, and reads a line's priority from its prefix. See sd-daemon(3).
class JournalSink : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& line) override {
    constexpr std::array<int, spdlog::level::n_levels> kPriorities{7, 7, 6, 4, 3, 2, 6};
    const std::string_view text{line.payload.data(), line.payload.size()};
    common::write_all(STDERR_FILENO, fmt::format("<{}>{}\n", kPriorities[line.level], text));
  }
  void flush_() override {}
};

}  // namespace

void open_log(const std::string& file, LogLevel level, bool to_stderr) {
  auto& sinks = logger().sinks();
  if (to_stderr && stderr_is_journal()) {
    sinks.push_back(std::make_shared<JournalSink>());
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

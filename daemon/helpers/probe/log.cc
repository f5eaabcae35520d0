#include <absl/synchronization/mutex.h>
#include <grpc/support/log.h>
#include <re2/re2.h>

#include <array>
#include <stdexcept>

#include "common/text.h"
#include "daemon/helpers/probe/probe.h"
#include "tether/client.h"

namespace tether::probe {
namespace {

constexpr std::size_t kLongestLine = 1 << 20;

// Ends the reading.
struct Found : std::exception {};

class Matcher {
 public:
  explicit Matcher(const std::string& pattern) : pattern_(pattern, RE2::Quiet) {
    if (pattern_.ok()) return;
    throw std::invalid_argument{common::in_quotes(pattern) +
                                " is not an RE2 pattern: " + pattern_.error()};
  }

  // Throws Found.
  void feed(const LogChunk& chunk) {
    if (chunk.dropped > 0) lines_ = {};
    std::string& line = lines_[chunk.stream == OutputStream::out ? 0 : 1];
    for (std::string_view rest = chunk.data; !rest.empty();) {
      const std::size_t end = rest.find_first_of("\r\n");
      line += rest.substr(0, end);
      if (end != std::string_view::npos || line.size() >= kLongestLine) end_line(line);
      rest.remove_prefix(end == std::string_view::npos ? rest.size() : end + 1);
    }
  }

  void finish() {
    for (std::string& line : lines_) end_line(line);
  }

 private:
  // A line counts both with and without its colours.
  void end_line(std::string& line) const {
    if (line.empty()) return;
    if (RE2::PartialMatch(line, pattern_) ||
        (RE2::GlobalReplace(&line, colour_, "") > 0 && RE2::PartialMatch(line, pattern_))) {
      throw Found{};
    }
    line.clear();
  }

  const RE2 pattern_;
  const RE2 colour_{"\x1b\\[[0-9;]*[mK]"};
  std::array<std::string, 2> lines_;  // The unfinished one of each stream.
};

}  // namespace

void await_line(const std::string& task, unsigned attempt, const std::string& pattern) {
  Matcher matcher{pattern};
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // Our last line on stderr is quoted as the reason.
  gpr_set_log_function([](gpr_log_func_args*) {});
  const Client client{{.start_daemon = false, .patience = Patience::always}};
  try {
    client.target(task).read_logs({.follow = true, .attempt = attempt}, [&](const LogBatch& batch) {
      for (const LogChunk& chunk : batch.chunks) {
        matcher.feed(chunk);
        if (chunk.last) matcher.finish();
      }
    });
    matcher.finish();
  } catch (const Found&) {
    return;
  }
  throw std::runtime_error{"no line of its output matched " + common::in_quotes(pattern)};
}

}  // namespace tether::probe

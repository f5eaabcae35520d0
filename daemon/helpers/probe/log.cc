// The test for a line of output. The output comes from the daemon, because a system daemon's log
// files are not readable by the task's owner, as whom the probe runs.
#include <absl/synchronization/mutex.h>
#include <fmt/format.h>
#include <grpc/grpc.h>
#include <grpcpp/create_channel_posix.h>
#include <re2/re2.h>

#include <array>
#include <cerrno>
#include <stdexcept>
#include <thread>

#include "common/grpc/log.h"
#include "common/text.h"
#include "common/unix_socket.h"
#include "common/variables.h"
#include "daemon/helpers/probe/probe.h"
#include "tether/v1/service.grpc.pb.h"

namespace tether::probe {
namespace {

constexpr std::size_t kLongestLine = 1 << 20;
constexpr std::chrono::milliseconds kReconnectPause{100};

// Splits output into lines, and looks for one that matches a pattern.
class Matcher {
 public:
  explicit Matcher(const std::string& pattern) : pattern_(pattern, RE2::Quiet) {
    if (pattern_.ok()) return;
    throw std::invalid_argument{
        fmt::format("{} is not an RE2 pattern: {}", common::in_quotes(pattern), pattern_.error())};
  }

  // Whether this chunk completes a line that matches.
  bool feed(const v1::LogChunk& chunk) {
    if (chunk.dropped() > 0) lines_ = {};
    std::string& line = lines_[chunk.stream() == v1::OUTPUT_STREAM_STDERR ? 1 : 0];
    for (std::string_view rest = chunk.data(); !rest.empty();) {
      const std::size_t end = rest.find_first_of("\r\n");
      line += rest.substr(0, end);
      const bool is_complete = end != std::string_view::npos || line.size() >= kLongestLine;
      if (is_complete && matches(std::exchange(line, {}))) return true;
      rest.remove_prefix(end == std::string_view::npos ? rest.size() : end + 1);
    }
    return chunk.last() && finish();
  }

  // At the end of the output: whether a last line that has no newline matches.
  bool finish() const { return matches(lines_[0]) || matches(lines_[1]); }

 private:
  // A line is tried both with and without its colour codes.
  bool matches(std::string line) const {
    return !line.empty() &&
           (RE2::PartialMatch(line, pattern_) ||
            (RE2::GlobalReplace(&line, colour_, "") > 0 && RE2::PartialMatch(line, pattern_)));
  }

  const RE2 pattern_;
  const RE2 colour_{"\x1b\\[[0-9;]*[mK]"};
  std::array<std::string, 2> lines_;  // The unfinished line of stdout, and that of stderr.
};

std::string daemon_socket() {
  if (auto path = common::unix_socket_path(common::variable("TETHER_ADDRESS"))) return *path;
  throw std::invalid_argument{"--log needs TETHER_ADDRESS to be a daemon's unix:PATH"};
}

// Whether a line matches. Nothing if the daemon is away or goes away; `request` then resumes where
// this call has got to.
std::optional<bool> search_output(const std::string& path, v1::ReadLogsRequest& request,
                                  Matcher& matcher) {
  common::Fd socket = common::connect_unix(path);
  if (!socket) {
    if (errno == ENOENT || errno == ECONNREFUSED || errno == EAGAIN) return std::nullopt;
    common::throw_errno("cannot connect to the daemon at " + path);
  }
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(64 << 20);
  v1::TetherService::Stub stub{
      grpc::CreateCustomInsecureChannelFromFd("tetherd", socket.release(), arguments)};
  grpc::ClientContext context;
  const auto reader = stub.ReadLogs(&context, request);
  for (v1::ReadLogsResponse response; reader->Read(&response);) {
    for (const v1::LogChunk& chunk : response.chunks()) {
      if (matcher.feed(chunk)) {
        context.TryCancel();
        return true;
      }
      request.clear_resume();
      v1::LogCursor& cursor = *request.add_resume() = chunk.cursor();
      cursor.set_offset(cursor.offset() + chunk.data().size());
    }
    if (response.has_group()) return matcher.finish();  // Only the last answer has the group.
  }
  const grpc::Status status = reader->Finish();
  if (status.ok()) return matcher.finish();
  // A daemon that shuts down cancels the calls that it still has.
  if (status.error_code() == grpc::UNAVAILABLE || status.error_code() == grpc::CANCELLED) {
    return std::nullopt;
  }
  throw std::runtime_error{status.error_message()};
}

}  // namespace

void await_line(const std::string& task, unsigned attempt, const std::string& pattern) {
  Matcher matcher{pattern};
  const std::string path = daemon_socket();
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // gRPC must not write to stderr, since the daemon quotes our last line there as the reason.
  common::silence_grpc();
  grpc_init();  // Otherwise gRPC would shut down and start again with each connection.

  v1::ReadLogsRequest request;
  request.set_target(task);
  request.set_attempt(attempt);
  request.set_follow(true);
  std::optional<bool> found;
  while (!(found = search_output(path, request, matcher))) {
    std::this_thread::sleep_for(kReconnectPause);
  }
  if (*found) return;
  throw std::runtime_error{"no line of its output matched " + common::in_quotes(pattern)};
}

}  // namespace tether::probe

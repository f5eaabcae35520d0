#include "client/src/member/task_link.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <fmt/format.h>
#include "common/parse_number.h"
#include "common/text.h"
#include "common/variables.h"
#include "tether/error.h"

namespace tether::detail {
namespace {

constexpr std::string_view kBeat = "WATCHDOG=1";
// Each datagram wakes the keeper, which a tight loop must not keep busy.
constexpr std::chrono::milliseconds kBeatSpacing{5};
constexpr timeval kSendTime{.tv_sec = 30};

}  // namespace

std::optional<TaskIdentity> TaskIdentity::current() {
  TaskIdentity identity{.group = common::variable("TETHER_GROUP"),
                        .task = common::variable("TETHER_TASK")};
  if (identity.group.empty() || identity.task.empty()) return std::nullopt;
  identity.attempt = common::parse_number<unsigned>(common::variable("TETHER_ATTEMPT")).value_or(0);
  return identity;
}

TaskLink::TaskLink() {
  const std::string path = common::variable("TETHER_KEEPER");
  if (path.empty()) {
    throw Error(ErrorCode::failed_precondition,
                "this works only inside a task, and TETHER_KEEPER is not set; start the program "
                "with `tether run`");
  }
  if (path.copy(address_.sun_path, sizeof address_.sun_path - 1) < path.size()) {
    throw Error(ErrorCode::invalid_argument, "TETHER_KEEPER is too long for a socket's path");
  }
  socket_.reset(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!socket_) {
    throw Error(ErrorCode::resource_exhausted,
                "cannot make a socket for the task's keeper: " + common::error_text(errno));
  }
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &kSendTime, sizeof kSendTime);
}

bool TaskLink::try_send(std::string_view datagram, int flags) const {
  return TEMP_FAILURE_RETRY(
             ::sendto(socket_.get(), datagram.data(), datagram.size(), flags | MSG_NOSIGNAL,
                      reinterpret_cast<const sockaddr*>(&address_), sizeof address_)) >= 0;
}

void TaskLink::send(std::string_view datagram) const {
  if (try_send(datagram, 0)) return;
  const std::string reason = common::error_text(errno);
  throw Error(ErrorCode::unavailable, fmt::format("cannot reach the task's keeper at {}: {}",
                                                  common::printable(address_.sun_path), reason));
}

void TaskLink::try_beat() noexcept {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_beat_.load(std::memory_order_relaxed)) return;
  next_beat_.store(now + kBeatSpacing, std::memory_order_relaxed);
  try_send(kBeat, MSG_DONTWAIT);
}

void TaskLink::beat() const { send(kBeat); }

void TaskLink::ready() const { send("READY=1"); }

void TaskLink::set_status(std::string_view text) const {
  std::string line = common::shorten(text, kLongestMessage);
  // What follows a newline would be read as a separate message.
  std::ranges::replace_if(
      line, [](char c) { return c == '\n' || c == '\0'; }, ' ');
  send("STATUS=" + line);
}

void TaskLink::fail(std::string_view message, bool out_of_memory) const {
  send(fmt::format("{}TETHER_FAIL={}", out_of_memory ? "TETHER_OOM=1\n" : "",
                   message.substr(0, kLongestMessage)));
}

}  // namespace tether::detail

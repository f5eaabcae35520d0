#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include <fmt/format.h>
#include "common/os/process_handle.h"
#include "common/signals.h"
#include "common/spawn.h"
#include "common/text.h"
#include "daemon/helpers/probe/probe.h"

namespace tether::probe {
namespace {

constexpr std::size_t kLongestTail = 4096;

// Keeps the end of the output in `tail`. False if the deadline comes before the exit.
bool await_exit(pid_t child, int output, Clock::time_point deadline, std::string& tail) {
  const os::ProcessHandle process{
      os::find_process_even_if_hidden(child).value_or(os::Process{}).id};
  pollfd readable{.fd = output, .events = POLLIN};
  while (Clock::now() < deadline) {
    const bool exited =
        process.await_exit(std::chrono::milliseconds{milliseconds_until(deadline)}, &readable);
    if (readable.revents != 0) {
      std::array<char, 64 << 10> buffer;  // All that a pipe holds.
      const ssize_t got = ::read(output, buffer.data(), buffer.size());
      if (got <= 0) readable.fd = -1;
      if (got > 0) tail.append(buffer.data(), static_cast<std::size_t>(got));
      if (tail.size() > kLongestTail) tail.erase(0, tail.size() - kLongestTail);
    }
    if (exited) return true;
  }
  return false;
}

// ": LAST LINE", to be appended to a message. Empty if there was no output.
std::string last_line_suffix(std::string_view tail) {
  tail = tail.substr(0, tail.find_last_not_of(" \t\r\n") + 1);
  tail.remove_prefix(tail.find_last_of("\r\n") + 1);
  return tail.empty() ? "" : ": " + common::shorten(tail, 300);
}

}  // namespace

Obstacle try_command(const std::vector<std::string>& command, TryTimeout& timeout) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    return "cannot make a pipe: " + common::error_text(errno);
  const common::Fd output{ends[0]};
  common::Fd writer{ends[1]};
  const auto started =
      common::spawn(command, {.out = writer.get(),
                              .err = writer.get(),
                              .detach = common::SpawnOptions::Detach::process_group});
  if (const int error = errno; !started) {
    return fmt::format("cannot run {}: {}", common::in_quotes(command[0]),
                       common::error_text(error));
  }
  writer.reset();
  const pid_t pid = *started;
  std::string tail;
  const bool exited = await_exit(pid, output.get(), timeout.deadline(), tail);
  // Until our child is reaped, its process group cannot be another's.
  ::killpg(pid, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0));

  const std::string said = last_line_suffix(tail);
  if (!exited) return fmt::format("the command did not end in {}{}", timeout.extend(), said);
  if (WIFSIGNALED(status)) {
    return fmt::format("the command was killed by {}{}", common::signal_name(WTERMSIG(status)),
                       said);
  }
  if (WEXITSTATUS(status) == 0) return std::nullopt;
  return fmt::format("the command exited with {}{}", WEXITSTATUS(status), said);
}

}  // namespace tether::probe

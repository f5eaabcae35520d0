#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/signals.h"
#include "common/text.h"
#include "daemon/helpers/probe/probe.h"

namespace tether::probe {
namespace {

constexpr std::size_t kKept = 4096;

// In a process group of its own, with both its outputs on `output`. Returns an errno value.
int spawn(const std::vector<std::string>& command, int output, pid_t& pid) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t all;
  ::sigfillset(&all);
  ::posix_spawnattr_setsigdefault(&attributes, &all);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  const int error = ::posix_spawnp(&pid, command[0].c_str(), &actions, &attributes,
                                   os::c_strings(command).data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  return error;
}

// Keeps the end of the output in `tail`. False if the deadline comes before the exit.
bool await_exit(int pidfd, int output, Clock::time_point deadline, std::string& tail) {
  std::array<pollfd, 2> watched{
      {{.fd = pidfd, .events = POLLIN}, {.fd = output, .events = POLLIN}}};
  while (Clock::now() < deadline) {
    ::poll(watched.data(), watched.size(), milliseconds_until(deadline));
    if (watched[1].revents != 0) {
      std::array<char, 64 << 10> buffer;  // All that a pipe holds.
      const ssize_t got = ::read(output, buffer.data(), buffer.size());
      if (got <= 0) watched[1].fd = -1;
      if (got > 0) tail.append(buffer.data(), static_cast<std::size_t>(got));
      if (tail.size() > kKept) tail.erase(0, tail.size() - kKept);
    }
    if (watched[0].revents != 0) return true;
  }
  return false;
}

std::string last_words(std::string_view tail) {
  tail = tail.substr(0, tail.find_last_not_of(" \t\r\n") + 1);
  tail.remove_prefix(tail.find_last_of("\r\n") + 1);
  return tail.empty() ? "" : ": " + common::shorten(tail, 300);
}

}  // namespace

Obstacle try_command(const std::vector<std::string>& command, Allowance& allowance) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0)
    return "cannot make a pipe: " + common::error_text(errno);
  const common::Fd output{ends[0]};
  pid_t pid = 0;
  if (const int error = spawn(command, common::Fd{ends[1]}.get(), pid); error != 0) {
    return "cannot run " + common::in_quotes(command[0]) + ": " + common::error_text(error);
  }
  const common::Fd pidfd{static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))};
  std::string tail;
  const bool exited = await_exit(pidfd.get(), output.get(), allowance.deadline(), tail);
  // Until our child is reaped, its process group cannot be another's.
  ::killpg(pid, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0));

  if (!exited) return "the command did not end in " + allowance.extend() + last_words(tail);
  if (WIFSIGNALED(status)) {
    return "the command was killed by " + common::signal_name(WTERMSIG(status)) + last_words(tail);
  }
  if (WEXITSTATUS(status) == 0) return std::nullopt;
  return "the command exited with " + std::to_string(WEXITSTATUS(status)) + last_words(tail);
}

}  // namespace tether::probe

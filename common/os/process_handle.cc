#include "common/os/process_handle.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

namespace tether::os {
namespace {

// These have the same numbers on every architecture, and old headers lack them.
constexpr long kPidfdSendSignal = 424;
constexpr long kPidfdOpen = 434;
constexpr long kPidfdGetfd = 438;

common::Fd open_pidfd(pid_t pid) {
  return common::Fd{static_cast<int>(::syscall(kPidfdOpen, pid, 0))};
}

bool signal_pidfd(const common::Fd& pidfd, int number) {
  return ::syscall(kPidfdSendSignal, pidfd.get(), number, nullptr, 0) == 0;
}

bool is_readable(const common::Fd& pidfd) {
  pollfd exit{.fd = pidfd.get(), .events = POLLIN};
  return TEMP_FAILURE_RETRY(::poll(&exit, 1, 0)) > 0;
}

bool is_own_child(pid_t pid) {
  siginfo_t ignored{};
  return ::waitid(P_PID, pid, &ignored, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

enum class Presence { running, zombie, hidden, gone, unknown };

Presence presence_of(ProcessId id) {
  const std::optional<Process> process = find_process_even_if_hidden(id.pid);
  if (!process) return errno == ESRCH ? Presence::gone : Presence::unknown;
  if (!process->is_hidden() && id.start_ticks != kHiddenStart && process->id != id) {
    return Presence::gone;
  }
  // A process whose first thread has exited looks like a zombie while the others run on.
  if (process->is_zombie() && process->threads <= 1) return Presence::zombie;
  return process->is_hidden() || id.start_ticks == kHiddenStart ? Presence::hidden
                                                                : Presence::running;
}

}  // namespace

bool has_pidfds() {
  static const bool work = [] {
    const common::Fd self = open_pidfd(::getpid());
    return self && signal_pidfd(self, 0) && !is_readable(self);
  }();
  return work;
}

ProcessHandle::ProcessHandle(ProcessId id) : id_(id) {
  if (has_pidfds()) pidfd_ = open_pidfd(id.pid);
  if (!pidfd_) return;
  // Checked after the open, so that the pid cannot change hands in between.
  const Presence presence = presence_of(id);
  is_identified_ = presence == Presence::running;
  if (!is_identified_ && presence != Presence::hidden) pidfd_.reset();
}

bool ProcessHandle::signal(int number) const {
  if (is_identified_) return signal_pidfd(pidfd_, number);
  const Presence presence = presence_of(id_);
  // Linux hands out every other pid before it reuses one, so the pid does not change hands between
  // the check and the signal. That of our own child cannot, until we reap it.
  const bool is_ours = presence == Presence::running || presence == Presence::zombie ||
                       (presence == Presence::hidden && is_own_child(id_.pid));
  return is_ours && ::kill(id_.pid, number) == 0;
}

bool ProcessHandle::has_exited() const {
  if (pidfd_) return is_readable(pidfd_);
  const Presence presence = presence_of(id_);
  return presence == Presence::gone || presence == Presence::zombie;
}

bool ProcessHandle::await_exit(std::chrono::milliseconds timeout, pollfd* other) const {
  using namespace std::chrono;
  const auto start = steady_clock::now();
  std::array<pollfd, 2> fds{{{.fd = exit_fd(), .events = POLLIN}, other ? *other : pollfd{-1}}};
  fds[1].revents = 0;
  bool exited = has_exited();
  for (auto pause = 1ms;; pause = std::min(2 * pause, kExitCheckPeriod)) {
    const auto left = timeout - duration_cast<milliseconds>(steady_clock::now() - start);
    const auto wait = std::clamp<milliseconds>(left, 0ms, exited ? 0ms : pidfd_ ? 1h : pause);
    ::poll(fds.data(), fds.size(), static_cast<int>(wait.count()));
    // `other` is polled once more after the exit, so that the process's last output is seen.
    if (exited || fds[1].revents != 0 || left <= 0ms) break;
    exited = has_exited();
  }
  if (other != nullptr) other->revents = fds[1].revents;
  return exited;
}

common::Fd ProcessHandle::copy_descriptor(int fd) const {
  return common::Fd{is_identified_ ? static_cast<int>(::syscall(kPidfdGetfd, exit_fd(), fd, 0))
                                   : -1};
}

}  // namespace tether::os

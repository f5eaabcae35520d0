#include "daemon/helpers/stacks/assisted_child.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fmt/format.h>
#include <algorithm>
#include <cerrno>
#include <csignal>
#include <future>
#include <tuple>

#include "common/fd.h"
#include "common/os/process.h"

namespace tether::stacks {
namespace {

constexpr std::size_t kLargestRead = 256 << 20;
constexpr int kSystemCallStop = SIGTRAP | 0x80;

// Does one process_vm_readv(2) of a single range. `to` and `from` are the addresses of its two
// iovecs in the child. Returns what the system call would.
long read_for_child(pid_t child, std::uint64_t to, std::uint64_t from, int memory) {
  const common::Fd file{::open(fmt::format("/proc/{}/mem", child).c_str(), O_RDWR | O_CLOEXEC)};
  const int child_memory = file.get();
  iovec local{};
  iovec remote{};
  if (::pread(child_memory, &local, sizeof local, static_cast<off_t>(to)) != sizeof local ||
      ::pread(child_memory, &remote, sizeof remote, static_cast<off_t>(from)) != sizeof remote) {
    return -EFAULT;
  }
  std::string bytes(std::min({local.iov_len, remote.iov_len, kLargestRead}), '\0');
  const ssize_t size =
      ::pread(memory, bytes.data(), bytes.size(), reinterpret_cast<off_t>(remote.iov_base));
  const bool copied = size >= 0 && ::pwrite(child_memory, bytes.data(), size,
                                            reinterpret_cast<off_t>(local.iov_base)) == size;
  return copied ? size : -EFAULT;
}

// The child has stopped on its way into a system call or out of one.
void redo_denied_read([[maybe_unused]] pid_t child, [[maybe_unused]] int memory) {
#if defined(__x86_64__) || defined(__aarch64__)
  user_regs_struct r{};
  iovec buffer{&r, sizeof r};
  if (::ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &buffer) != 0) return;
#if defined(__x86_64__)
  auto [call, result, to, from] = std::tie(r.orig_rax, r.rax, r.rsi, r.r10);
#else
  auto [call, result, to, from] = std::tie(r.regs[8], r.regs[0], r.regs[1], r.regs[3]);
#endif
  if (call != SYS_process_vm_readv || static_cast<long>(result) != -EPERM) return;
  result = read_for_child(child, to, from, memory);
  ::ptrace(PTRACE_SETREGSET, child, NT_PRSTATUS, &buffer);
#endif
}

// Returns when the child has exited, and does not reap it.
void assist_until_exit(pid_t child, int memory) {
  // With WNOWAIT, an exit is only looked at. __WNOTHREAD leaves out the children of other threads.
  constexpr int kEvents = WEXITED | WSTOPPED | WNOWAIT | __WALL | __WNOTHREAD;
  siginfo_t info{};
  for (bool is_first = true; ::waitid(P_ALL, 0, &info, kEvents) == 0; is_first = false) {
    const pid_t thread = info.si_pid;
    if (info.si_code != CLD_TRAPPED) {
      if (thread == child) return;
      ::waitpid(thread, nullptr, __WALL);
      continue;
    }
    if (is_first) {
      ::ptrace(PTRACE_SETOPTIONS, child, 0,
               PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
    }
    if (info.si_status == kSystemCallStop) redo_denied_read(thread, memory);
    // SIGTRAP tells of a system call, an exec or a new thread, and that thread begins with SIGSTOP.
    const int signal = info.si_status & 0x7f;
    ::ptrace(PTRACE_SYSCALL, thread, 0, signal == SIGTRAP || signal == SIGSTOP ? 0L : signal);
  }
}

void await_exit(pid_t child) {
  siginfo_t info{};
  ::waitid(P_PID, child, &info, WEXITED | WNOWAIT);
}

[[noreturn]] void become(const std::vector<char*>& words, const AssistedChild::Files& files,
                         pid_t parent) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(127);
  ::dup2(files.output, STDOUT_FILENO);
  ::dup2(files.output, STDERR_FILENO);
  if (files.third >= 0) {
    ::dup2(files.third, 3);
    ::fcntl(3, F_SETFD, 0);
  }
  if (files.memory >= 0) ::ptrace(PTRACE_TRACEME, 0, 0, 0);
  ::execve(words[0], words.data(), &words.back());
  ::_exit(127);
}

}  // namespace

AssistedChild::AssistedChild(const std::vector<std::string>& argv, Files files) {
  const std::vector<char*> words = os::c_strings(argv);
  std::promise<pid_t> forked;
  std::future<pid_t> pid = forked.get_future();
  // Only the thread that forks a child can trace it in this way, and the child dies with it.
  watcher_ = std::async(std::launch::async, [&words, files, told = std::move(forked)]() mutable {
    const pid_t parent = ::getpid();
    const pid_t child = ::fork();
    if (child == 0) become(words, files, parent);
    told.set_value(child);
    if (child > 0) files.memory >= 0 ? assist_until_exit(child, files.memory) : await_exit(child);
  });
  pid_ = pid.get();
}

AssistedChild::~AssistedChild() {
  signal(SIGKILL);
  watcher_.wait();
  if (pid_ > 0) ::waitpid(pid_, nullptr, 0);
}

void AssistedChild::signal(int number) const {
  if (pid_ > 0) ::kill(pid_, number);  // It is our child, and not yet reaped.
}

bool AssistedChild::has_exited_by(std::chrono::steady_clock::time_point deadline) const {
  return watcher_.wait_until(deadline) == std::future_status::ready;
}

}  // namespace tether::stacks

#include "daemon/helpers/stacks/assisted_child.h"

#include <elf.h>
#include <fcntl.h>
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

// The signal with which the child has stopped, or 0 once it has exited. It is not reaped.
int next_stop(pid_t child) {
  siginfo_t info{};
  if (::waitid(P_PID, child, &info, WEXITED | WSTOPPED | WNOWAIT) != 0) return 0;
  return info.si_code == CLD_TRAPPED ? info.si_status : 0;
}

void assist_until_exit(pid_t child, int memory) {
  if (next_stop(child) == 0) return;  // The first stop is for its exec.
  ::ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
  for (long pending = 0; ::ptrace(PTRACE_SYSCALL, child, 0, pending) == 0;) {
    const int signal = next_stop(child);
    if (signal == 0) return;
    if (signal == kSystemCallStop) redo_denied_read(child, memory);
    // A plain SIGTRAP tells of a further exec, as by a wrapper script.
    pending = signal == kSystemCallStop || signal == SIGTRAP ? 0 : signal;
  }
}

}  // namespace

AssistedChild::AssistedChild(const std::vector<std::string>& argv, int output, int memory) {
  const std::vector<char*> words = os::c_strings(argv);
  std::promise<pid_t> forked;
  std::future<pid_t> pid = forked.get_future();
  // Only the thread that forks a child can trace it in this way.
  tracer_ = std::thread{[&words, output, memory, told = std::move(forked)]() mutable {
    const pid_t child = ::fork();
    if (child == 0) {
      ::dup2(output, STDOUT_FILENO);
      ::dup2(output, STDERR_FILENO);
      ::ptrace(PTRACE_TRACEME, 0, 0, 0);
      ::execve(words[0], words.data(), &words.back());
      ::_exit(127);
    }
    told.set_value(child);
    if (child > 0) assist_until_exit(child, memory);
  }};
  pid_ = pid.get();
}

AssistedChild::~AssistedChild() {
  if (pid_ > 0) ::kill(pid_, SIGKILL);  // It is our child, and not yet reaped.
  tracer_.join();
  if (pid_ > 0) ::waitpid(pid_, nullptr, 0);
}

}  // namespace tether::stacks

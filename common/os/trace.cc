#include "common/os/trace.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fmt/format.h>
#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <thread>

namespace tether::os {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostStack = 256 << 10;
constexpr auto kLongestStopWait = 250ms;

#if defined(__x86_64__)
// A thread may enter a call such as epoll_wait just as we stop it, and the call then fails with
// EINTR. With the kernel's own ERESTARTNOHAND in its place, the call is made again, unless a signal
// handler runs first.
void restart_interrupted_call(pid_t thread, user_regs_struct registers) {
  constexpr long kRestartUnlessHandled = -514;
  const auto call = static_cast<long>(registers.orig_rax);
  // close has done its work, whatever it returns.
  if (call < 0 || call == SYS_close || static_cast<long>(registers.rax) != -EINTR) return;
  registers.rax = kRestartUnlessHandled;
  ::ptrace(PTRACE_SETREGS, thread, 0, &registers);
}
#endif

#if defined(__x86_64__) || defined(__aarch64__)
std::string copy_stopped_thread(pid_t thread, int memory) {
  user_regs_struct registers{};
  iovec buffer{&registers, sizeof registers};
  if (::ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &buffer) != 0 ||
      buffer.iov_len != sizeof registers) {
    return "";
  }
#if defined(__x86_64__)
  restart_interrupted_call(thread, registers);
  const std::uint64_t stack_pointer = registers.rsp;
#else
  const std::uint64_t stack_pointer = registers.sp;
#endif
  return std::string{reinterpret_cast<const char*>(&registers), sizeof registers} +
         copy_stack(memory, stack_pointer);
}
#else
std::string copy_stopped_thread(pid_t /*thread*/, int /*memory*/) { return ""; }
#endif

// Whether another of tether's programs is copying the thread, which never takes long.
bool is_held_by_tether(pid_t thread) {
  constexpr std::string_view kField = "\nTracerPid:";
  const std::string status = common::read_file(fmt::format("/proc/{}/status", thread)).value_or("");
  const std::size_t at = status.find(kField);
  if (at == std::string::npos) return false;
  const int tracer = std::atoi(status.c_str() + at + kField.size());
  return common::read_file(fmt::format("/proc/{}/comm", tracer))
      .value_or("")
      .starts_with("tether-");
}

// A thread has one tracer at a time, and a profile and a taking of stacks may both want it.
bool seize(pid_t thread) {
  const auto give_up = std::chrono::steady_clock::now() + kLongestStopWait;
  // The other may let go between our try and our look, so one refusal with no holder is not final.
  for (int unexplained = 0; unexplained < 3 && std::chrono::steady_clock::now() < give_up;) {
    if (::ptrace(PTRACE_SEIZE, thread, 0, 0) == 0) return true;
    if (is_held_by_tether(thread)) {
      std::this_thread::sleep_for(200us);
    } else {
      ++unexplained;
    }
  }
  return false;
}

// The signal that the thread was about to get when it stopped, or 0.
std::optional<int> await_stop(pid_t thread) {
  const auto give_up = std::chrono::steady_clock::now() + kLongestStopWait;
  for (auto pause = 20us; std::chrono::steady_clock::now() < give_up;
       pause = std::min<std::chrono::microseconds>(pause * 2, 1ms)) {
    siginfo_t info{};
    // With WNOWAIT the kernel keeps that signal, and delivers it if we die.
    if (::waitid(P_PID, thread, &info, WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0) break;
    if (info.si_pid != 0) return info.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_status;
    std::this_thread::sleep_for(pause);
  }
  return std::nullopt;
}

}  // namespace

std::string copy_stack(int memory, std::uint64_t stack_pointer) {
  std::string stack(kMostStack, '\0');
  const ssize_t size =
      ::pread(memory, stack.data(), stack.size(), static_cast<off_t>(stack_pointer));
  stack.resize(std::max<ssize_t>(size, 0));
  return stack;
}

std::string copy_thread(ProcessId process, pid_t thread, int memory) {
  std::string copy;
  // A traced thread that never stops cannot be detached, and is released only when its tracer
  // exits. So each copy uses a new thread as the tracer.
  std::thread{[&] {
    // Unlike PTRACE_ATTACH, these send no SIGSTOP that could outlast us.
    if (!seize(thread)) return;
    const bool is_ours =
        find_process(process) &&
        ::access(fmt::format("/proc/{}/task/{}", process.pid, thread).c_str(), F_OK) == 0;
    if (!is_ours || ::ptrace(PTRACE_INTERRUPT, thread, 0, 0) != 0) return;
    const std::optional<int> signal = await_stop(thread);
    if (!signal) return;
    copy = copy_stopped_thread(thread, memory);
    ::ptrace(PTRACE_DETACH, thread, 0, static_cast<long>(*signal));
  }}.join();
  return copy;
}

}  // namespace tether::os

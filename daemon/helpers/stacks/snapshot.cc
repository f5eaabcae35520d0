#include "daemon/helpers/stacks/snapshot.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fmt/format.h>
#include <algorithm>
#include <thread>

namespace tether::stacks {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostStack = 256 << 10;
constexpr auto kLongestWait = 250ms;

#if defined(__x86_64__)
constexpr int kStackRegister = 7;

std::optional<Snapshot> read_registers(pid_t thread) {
  user_regs_struct r{};
  iovec buffer{&r, sizeof r};
  if (::ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &buffer) != 0 || buffer.iov_len != sizeof r)
    return std::nullopt;
  Snapshot snapshot{.program_counter = r.rip, .stack_pointer = r.rsp};
  int number = 0;
  for (const std::uint64_t value : {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                    r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15}) {
    snapshot.registers[number++] = value;
  }
  return snapshot;
}
#elif defined(__aarch64__)
constexpr int kStackRegister = 31;

std::optional<Snapshot> read_registers(pid_t thread) {
  user_regs_struct r{};
  iovec buffer{&r, sizeof r};
  if (::ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &buffer) != 0 || buffer.iov_len != sizeof r)
    return std::nullopt;
  Snapshot snapshot{.program_counter = r.pc, .stack_pointer = r.sp};
  for (int number = 0; number < kStackRegister; ++number)
    snapshot.registers[number] = r.regs[number];
  snapshot.registers[kStackRegister] = r.sp;
  return snapshot;
}
#else
constexpr int kStackRegister = -1;

std::optional<Snapshot> read_registers(pid_t /*thread*/) { return std::nullopt; }
#endif

void copy_stack(Snapshot& snapshot, int memory) {
  snapshot.stack.resize(kMostStack);
  const ssize_t size = ::pread(memory, snapshot.stack.data(), kMostStack,
                               static_cast<off_t>(snapshot.stack_pointer));
  snapshot.stack.resize(std::max<ssize_t>(size, 0));
}

// The signal that the thread was about to get when it stopped, or 0.
std::optional<int> await_stop(pid_t thread) {
  const Clock::time_point give_up = Clock::now() + kLongestWait;
  for (auto pause = 20us; Clock::now() < give_up;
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

std::optional<Snapshot> snapshot_asleep(pid_t pid, pid_t thread, const KernelEntry& entry,
                                        int memory) {
  Snapshot snapshot{.program_counter = entry.program_counter, .stack_pointer = entry.stack_pointer};
  if constexpr (kStackRegister >= 0) snapshot.registers[kStackRegister] = entry.stack_pointer;
  copy_stack(snapshot, memory);
  if (kernel_entry(pid, thread) != entry) return std::nullopt;
  return snapshot;
}

std::optional<Snapshot> snapshot_traced(os::ProcessId process, pid_t thread, int memory) {
  std::optional<Snapshot> snapshot;
  // A traced thread that never stops cannot be detached, and is released only when its tracer
  // exits. So each snapshot uses a new thread as the tracer.
  std::thread{[&] {
    // Unlike PTRACE_ATTACH, these send no SIGSTOP that could outlast us.
    if (::ptrace(PTRACE_SEIZE, thread, 0, 0) != 0) return;
    const bool is_ours =
        os::find_process(process) &&
        ::access(proc_path(process.pid, fmt::format("task/{}", thread)).c_str(), F_OK) == 0;
    if (!is_ours || ::ptrace(PTRACE_INTERRUPT, thread, 0, 0) != 0) return;
    const std::optional<int> signal = await_stop(thread);
    if (!signal) return;
    snapshot = read_registers(thread);
    if (snapshot) copy_stack(*snapshot, memory);
    ::ptrace(PTRACE_DETACH, thread, 0, static_cast<long>(*signal));
  }}.join();
  return snapshot;
}

}  // namespace tether::stacks

#include "daemon/helpers/stacks/snapshot.h"

#include <sys/user.h>

#include <cstring>

#include "common/os/trace.h"
#include "daemon/helpers/stacks/access.h"

namespace tether::stacks {
namespace {

#if defined(__x86_64__)
std::optional<Snapshot> to_snapshot(const std::string& copy) {
  user_regs_struct r{};
  if (copy.size() < sizeof r) return std::nullopt;
  std::memcpy(&r, copy.data(), sizeof r);
  Snapshot snapshot{
      .program_counter = r.rip, .stack_pointer = r.rsp, .stack = copy.substr(sizeof r)};
  unsigned number = 0;
  for (const std::uint64_t value : {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                    r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15}) {
    snapshot.registers[number++] = value;
  }
  return snapshot;
}
#elif defined(__aarch64__)
std::optional<Snapshot> to_snapshot(const std::string& copy) {
  user_regs_struct r{};
  if (copy.size() < sizeof r) return std::nullopt;
  std::memcpy(&r, copy.data(), sizeof r);
  Snapshot snapshot{.program_counter = r.pc, .stack_pointer = r.sp, .stack = copy.substr(sizeof r)};
  for (unsigned number = 0; number < kStackRegister; ++number)
    snapshot.registers[number] = r.regs[number];
  snapshot.registers[kStackRegister] = r.sp;
  return snapshot;
}
#else
std::optional<Snapshot> to_snapshot(const std::string& /*copy*/) { return std::nullopt; }
#endif

}  // namespace

std::optional<Snapshot> snapshot_asleep(pid_t pid, pid_t thread, const KernelEntry& entry,
                                        int memory) {
  Snapshot snapshot{.program_counter = entry.program_counter, .stack_pointer = entry.stack_pointer};
  snapshot.registers[kStackRegister] = entry.stack_pointer;
  snapshot.stack = os::copy_stack(memory, entry.stack_pointer);
  if (kernel_entry(pid, thread) != entry) return std::nullopt;
  return snapshot;
}

std::optional<Snapshot> snapshot_traced(os::ProcessId process, pid_t thread, int memory) {
  return to_snapshot(copy_of_thread(process, thread, memory));
}

}  // namespace tether::stacks

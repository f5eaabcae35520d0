// A copy of a thread's registers and stack, so that it need not stand still to be unwound.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "daemon/helpers/stacks/model.h"
#include "daemon/helpers/stacks/observe.h"

namespace tether::stacks {

// DWARF's number for the stack pointer.
#if defined(__x86_64__)
inline constexpr unsigned kStackRegister = 7;
#else
inline constexpr unsigned kStackRegister = 31;
#endif

struct Snapshot {
  std::map<unsigned, std::uint64_t> registers;  // By DWARF's numbers.
  std::uint64_t program_counter = 0;
  std::uint64_t stack_pointer = 0;
  std::string stack;  // From the stack pointer up.
};

// `memory` is the process's /proc/PID/mem.

// Copies the stack of a sleeping thread without stopping it. Only the stack pointer and program
// counter are known, which is enough for code that uses no frame pointer. Nothing if the thread has
// moved on meanwhile.
std::optional<Snapshot> snapshot_asleep(pid_t pid, pid_t thread, const KernelEntry& entry,
                                        int memory);

// Stops the thread for as long as the copy takes. It goes on as before, or stays stopped if it was,
// even if we are killed. Nothing if it may not be traced, or does not stop soon.
std::optional<Snapshot> snapshot_traced(os::ProcessId process, pid_t thread, int memory);

}  // namespace tether::stacks

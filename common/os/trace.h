// Copying the registers and the stack of a thread of another process.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "common/os/process.h"

namespace tether::os {

// `memory` is the process's /proc/PID/mem.

// The 256 KiB from the stack pointer up, or as much of that as is mapped.
std::string copy_stack(int memory, std::uint64_t stack_pointer);

// Stops the thread with ptrace(2) for as long as the copy takes. It goes on as before, or stays
// stopped if it was, even if we are killed. The result is a user_regs_struct and then the stack.
// It is empty if the thread may not be traced, or does not stop within a quarter of a second.
std::string copy_thread(ProcessId process, pid_t thread, int memory);

}  // namespace tether::os

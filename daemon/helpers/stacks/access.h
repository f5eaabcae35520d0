// All that needs the right to trace a process. Where Yama denies us that, the task's keeper does
// it, which is an ancestor.
#pragma once

#include <string>

#include "common/fd.h"
#include "common/os/process.h"

namespace tether::stacks {

bool may_read_memory(pid_t pid);

// Its /proc/PID/mem. Empty, with errno set, on failure.
common::Fd open_memory(pid_t pid);

// The thread's `syscall` file. Empty on failure.
std::string system_call_of(pid_t pid, pid_t thread);

// As os::copy_thread().
std::string copy_of_thread(os::ProcessId process, pid_t thread, int memory);

}  // namespace tether::stacks

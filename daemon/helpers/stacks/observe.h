// What /proc tells about a process, without disturbing it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "daemon/helpers/stacks/model.h"

namespace tether::stacks {

// With its main thread only. Nothing if it has ended.
std::optional<Process> observe(const os::Process& process);

std::optional<Thread> observe_thread(pid_t pid, pid_t id);

// Its other threads, up to the limit.
std::vector<Thread> observe_other_threads(const Process& process);

// Where a thread that is off the CPU has entered the kernel.
struct KernelEntry {
  long call = -1;  // -1: not by a system call.
  std::uint64_t first_argument = 0;
  std::uint64_t second_argument = 0;
  std::uint64_t third_argument = 0;
  std::uint64_t fourth_argument = 0;
  std::uint64_t stack_pointer = 0;
  std::uint64_t program_counter = 0;

  bool operator==(const KernelEntry&) const = default;
};

// Nothing if it runs, or may not be traced.
std::optional<KernelEntry> kernel_entry(pid_t pid, pid_t thread);

// Whether the call would fail with EINTR, or do only a part of its work, if its thread were stopped
// and continued: see signal(7).
bool fails_if_stopped(os::ProcessId process, const KernelEntry& entry);

std::string proc_path(pid_t pid, const std::string& entry);
std::string link_target(const std::string& path);

}  // namespace tether::stacks

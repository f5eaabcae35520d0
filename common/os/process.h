// Finding processes through /proc, and signalling exactly the one that was found.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/fd.h"

namespace tether::os {

// A pid is reused. Within one boot, a pid and a start time are not.
struct ProcessId {
  pid_t pid = 0;
  std::uint64_t start_ticks = 0;

  auto operator<=>(const ProcessId&) const = default;
};

// The start time of a process that /proc hides.
inline constexpr std::uint64_t kHiddenStart = UINT64_MAX >> 1;

struct Process {
  ProcessId id;
  pid_t parent = 0;
  char state = '?';  // As in proc(5): R, S, D, T, Z…
  std::string name;
  std::chrono::nanoseconds cpu_time{};
  std::chrono::nanoseconds children_cpu_time{};  // Of those that it has waited for.
  std::uint64_t rss = 0;
  int threads = 0;
  bool is_fork = false;  // It has not called exec(2) since it was forked.

  bool is_zombie() const { return state == 'Z' || state == 'X'; }
  bool is_hidden() const { return id.start_ticks == kHiddenStart; }
};

std::optional<Process> find_process(pid_t pid);
std::optional<Process> find_process(ProcessId id);

// With the mount option hidepid, /proc hides even a process of our own user if that has other
// groups or is not dumpable, as ssh-agent is. For such a one this gives only the pid. Nothing, with
// errno ESRCH, if our user has no such process.
std::optional<Process> find_process_even_if_hidden(pid_t pid);

// Short for ProcessHandle{id}.signal(signal).
bool send_signal(ProcessId id, int signal);

// The children of all its threads.
std::vector<pid_t> children_of(pid_t pid);
// Whether the kernel lists them. If not, every process must be looked at.
bool lists_children();

// Everything below `root`, each parent before its children. A process that is being forked during
// the walk may be missed, and so are the children of a hidden one.
std::vector<Process> descendants_of(ProcessId root);

// The user's processes that were started with this KEY=VALUE entry.
std::vector<Process> processes_with_variable(std::string_view entry, uid_t user);

// Starts a program with default signal handling and /dev/null as its stdio. `passed` becomes its
// descriptor kPassedFd; it gets no other. Throws std::system_error.
inline constexpr int kPassedFd = 3;
pid_t spawn_helper(const std::vector<std::string>& argv, int passed);

// Pointers to the strings, and then a null one, as execve(2) wants them.
template <typename Strings>
std::vector<char*> c_strings(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace tether::os

// What tether-stacks finds out. It mirrors proto/tether/v1/stacks.proto.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "common/os/process.h"

namespace tether::stacks {

using Clock = std::chrono::steady_clock;

inline constexpr std::size_t kMostFrames =
    128;  // Of a thread; native and Python frames count apart.
inline constexpr std::size_t kMostThreads = 1024;   // Of a process.
inline constexpr std::size_t kMostProcesses = 256;  // Of a task.

struct Frame {
  std::string function;
  std::string file;
  std::uint32_t line = 0;

  bool operator==(const Frame&) const = default;
};

// What a thread's system call waits for.
enum class Blocked : std::uint8_t { other, child, pipe, socket, sleep, lock };

struct Thread {
  pid_t id = 0;
  std::string name;
  char state = '?';
  std::string wait_channel;
  Blocked blocked = Blocked::other;
  // As /proc names the descriptors that its call waits for: "socket:[123]", or a path.
  std::vector<std::string> awaited;
  std::vector<Frame> native;  // Innermost first.
  std::vector<Frame> python;  // Likewise.
};

struct Process {
  os::ProcessId id;
  pid_t parent = 0;
  std::string name;
  std::string command;
  std::uint64_t rss = 0;
  std::vector<Thread> threads;  // Never empty. The main one first.
  std::string note;
  bool is_examined = false;  // There was time to try for the frames of its main thread.
  bool is_complete = false;  // And for those of the others.
};

struct Task {
  std::string name;
  std::vector<Process> processes;  // Each parent before its children.
};

}  // namespace tether::stacks

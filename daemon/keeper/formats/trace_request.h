// Under Yama only an ancestor may trace a process, so tether-stacks asks the task's keeper. It
// sends a datagram to the keeper's socket, with one end of a stream for the answer. The keeper
// closes that stream when it has answered, or without a word if it refuses.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace tether::keeper {

// The variable that tells a task's processes where their keeper listens.
inline constexpr std::string_view kKeeperVariable = "TETHER_KEEPER=";

// The datagram is these bytes.
struct TraceRequest {
  enum class Wish : std::uint32_t {
    memory,       // A descriptor for reading /proc/PID/mem.
    system_call,  // The text of the thread's `syscall` file.
    thread,       // What os::copy_thread() gives. The end of a long stack may be cut off.
  };

  std::array<char, 12> mark{"TRACE=1\n"};
  Wish wish = Wish::memory;
  std::uint64_t start_ticks = 0;
  pid_t pid = 0;
  pid_t thread = 0;
};

}  // namespace tether::keeper

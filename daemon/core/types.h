// The core's vocabulary. The numbers of all enumerations are stored, so they never change.
#pragma once

#include <algorithm>
#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

namespace tether::core {

using Duration = std::chrono::nanoseconds;

// Two clocks that the core never reads, and that cannot be mixed up.
struct MonotonicClock {
  using duration = Duration;
};
struct WallClock {
  using duration = Duration;
};
using Time = std::chrono::time_point<MonotonicClock, Duration>;  // For deadlines and for order.
using WallTime = std::chrono::time_point<WallClock, Duration>;   // For showing.

struct Now {
  Time time;
  WallTime wall;
};

enum class GroupId : std::uint64_t {};
enum class ResourceId : std::uint64_t {};
enum class MemberId : std::uint64_t {};
using TaskIndex = std::uint32_t;

template <typename Id>
constexpr std::uint64_t number(Id id) {
  return static_cast<std::uint64_t>(id);
}

// The lesser of those that are set.
template <typename T>
std::optional<T> least(std::optional<T> a, std::optional<T> b) {
  return a && b ? std::min(a, b) : a ? a : b;
}

// Consecutive tasks of one group.
struct TaskRange {
  TaskIndex begin = 0;
  TaskIndex end = 0;

  bool contains(TaskIndex index) const { return begin <= index && index < end; }
};

// Within one boot, this names one process for good.
struct ProcessId {
  int pid = 0;
  std::uint64_t start_ticks = 0;

  auto operator<=>(const ProcessId&) const = default;
};

// Stands for the process of a client on another host.
inline constexpr ProcessId kRemoteOwner{};

// What a keeper runs: one of the user's tasks, or a chore that is hidden from the list of tasks.
enum class Role : std::uint8_t {
  task = 0,     // `index` is the task's.
  cleanup = 1,  // `index` is the resource's id.
  report = 2,   // Writes report.json.
  probe = 3,    // Waits for a task to be ready. `index` is the task's.
  stacks = 4,   // Takes stacks.
  hook = 5,     // Tells of the end of a group, which has left the core by then.
};

// One run of one command. It is started at most once.
struct AttemptKey {
  GroupId group{};
  Role role = Role::task;
  std::uint64_t index = 0;
  std::uint32_t attempt = 1;

  auto operator<=>(const AttemptKey&) const = default;
};

// Why a request was turned down. It has then changed nothing.
class Refusal : public std::runtime_error {
 public:
  enum class Code {
    invalid,
    not_found,
    exists,
    wrong_state,
    over_limit,
    damaged,
    unavailable,
    internal,
    deadlock,
    timed_out,
    denied,
  };

  Refusal(Code why, const std::string& message) : std::runtime_error(message), code(why) {}

  Code code;
};

}  // namespace tether::core

// The types that all of the core uses. The numbers of the model's enumerations are stored on disk,
// so they never change.
#pragma once

#include <algorithm>
#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "common/units.h"

namespace tether::core {

using Duration = std::chrono::nanoseconds;

// The core is told the time, and never reads a clock. Two types keep the clocks from being mixed
// up.
struct MonotonicClock {
  using duration = Duration;
};
using Time = std::chrono::time_point<MonotonicClock, Duration>;  // For deadlines and for order.
using common::WallTime;                                          // For showing.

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
  std::uint32_t size() const { return end - begin; }
  bool operator==(const TaskRange&) const = default;
};

// Some tasks of one group, in rising order. The replicas of a service that was scaled up are not
// consecutive, because a task keeps its index, which names its files.
class TaskSet {
 public:
  struct Iterator {
    const TaskRange* range;
    TaskIndex offset = 0;

    TaskIndex operator*() const { return range->begin + offset; }
    void operator++() {
      *this = offset + 1 < range->size() ? Iterator{range, offset + 1} : Iterator{range + 1};
    }
    bool operator==(const Iterator&) const = default;
  };

  TaskSet() = default;
  // None of the ranges may be empty.
  explicit TaskSet(std::vector<TaskRange> ranges) : ranges_(std::move(ranges)) {}
  static TaskSet of(TaskIndex task) { return TaskSet{{TaskRange{task, task + 1}}}; }

  const std::vector<TaskRange>& ranges() const { return ranges_; }
  Iterator begin() const { return {ranges_.data()}; }
  Iterator end() const { return {ranges_.data() + ranges_.size()}; }
  // The lowest index, and one past the highest. Both are 0 for an empty set.
  TaskIndex first() const { return ranges_.empty() ? 0 : ranges_.front().begin; }
  TaskIndex limit() const { return ranges_.empty() ? 0 : ranges_.back().end; }
  bool contains(TaskIndex task) const {
    return std::ranges::any_of(ranges_, [&](TaskRange range) { return range.contains(task); });
  }
  std::uint32_t size() const {
    std::uint32_t count = 0;
    for (const TaskRange range : ranges_) count += range.size();
    return count;
  }

 private:
  std::vector<TaskRange> ranges_;
};

// A pid can be used again, but not with the same start time within one boot.
struct ProcessId {
  int pid = 0;
  std::uint64_t start_ticks = 0;

  auto operator<=>(const ProcessId&) const = default;
};

// Stands for the process of a client on another host.
inline constexpr ProcessId kRemoteOwner{};

// What a keeper runs: one of the user's tasks, or a helper job, which users do not see.
enum class Role : std::uint8_t {
  task = 0,        // `index` is the task's.
  cleanup = 1,     // `index` is the resource's id.
  report = 2,      // Writes report.json.
  probe = 3,       // Tests whether a task is ready, and then alive. `index` is the task's.
  stacks = 4,      // Takes stacks.
  hook = 5,        // Tells of the end of a group, which has left the core by then.
  profile = 6,     // Samples a group for a client, and is unknown to the core.
  etcd = 7,        // Runs a private etcd, and then removes its files.
  sampler = 8,     // Tells when the ranks stand still.
  stuck_hook = 9,  // Tells of a group that is stuck, and is unknown to the core.
  watcher = 10,    // Tells when files change. `index` is its place in GroupRun::watchers.
};

inline bool is_hook(Role role) { return role == Role::hook || role == Role::stuck_hook; }

// One run of one command. It is started at most once.
struct AttemptKey {
  GroupId group{};
  Role role = Role::task;
  std::uint64_t index = 0;
  std::uint32_t attempt = 1;

  auto operator<=>(const AttemptKey&) const = default;
};

class Admission;
class FileWatch;
class Members;
class Nodes;
class PrivateEtcd;
class Resources;
class StuckDetector;
class Watchdog;

// A piece of a group that anyone may read and only `Part` may edit. The parts are handed a const
// Group, so their own pieces are all that they can change. The rest belongs to the lifecycle.
template <typename Part, typename T>
class Owned {
 public:
  Owned() = default;
  explicit Owned(T value) : value_(std::move(value)) {}

  const T& operator*() const { return value_; }
  const T* operator->() const { return &value_; }

 private:
  friend Part;
  T& edit() const { return value_; }

  mutable T value_{};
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

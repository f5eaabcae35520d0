// What is known about one task.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/core/cause.h"
#include "daemon/core/symptom.h"
#include "daemon/core/types.h"

namespace tether::core {

enum class TaskState : std::uint8_t {
  pending = 1,
  running = 2,
  stopping = 3,
  succeeded = 4,
  failed = 5,
  interrupted = 6,
  skipped = 7,
  lost = 8,
};

inline bool has_ended(TaskState state) { return state >= TaskState::succeeded; }
inline bool is_active(TaskState state) {
  return state == TaskState::running || state == TaskState::stopping;
}
std::string_view name_of(TaskState state);

// How a task's first process ended.
struct Exit {
  std::optional<int> code;
  std::optional<int> signal;
  Time at;
  WallTime wall;
};

// "exited with code 3" or "killed by SIGSEGV".
std::string describe(const Exit& exit);

// What an attempt has used. CPU time and memory are known only at its end.
struct Usage {
  std::optional<Duration> cpu_time;
  std::optional<std::uint64_t> peak_rss;
  std::uint32_t stragglers = 0;
  std::uint64_t output_bytes = 0;
  std::uint64_t dropped_bytes = 0;
  std::uint64_t disk_bytes = 0;
};

// A running task's signs of life. Its keeper may know of later ones.
struct Pulse {
  Time started_at;
  std::optional<Time> output_at;
  std::optional<Time> beat_at;
  std::optional<Time> held_at;  // When it last waited for its output to be delivered.
  bool is_held = false;
  std::optional<Duration> period;  // Of its heartbeat, if it has set that itself.
  std::optional<Time> extended_until;
  std::optional<Time> triggered_at;  // It said that it has stalled.

  Time last_sign() const {
    return std::max({started_at, output_at.value_or(started_at), beat_at.value_or(started_at)});
  }
};

// A hidden task: its latest attempt, and whether that is still running.
struct Chore {
  std::uint32_t attempt = 0;
  std::optional<Time> deadline;  // Time::max() if it has none.
  bool overdue = false;

  bool is_running() const { return deadline.has_value(); }
};

// An attempt of a task or a group that was followed by another.
struct PastAttempt {
  std::uint32_t attempt = 0;
  std::optional<Cause> cause;
  WallTime started_at;
  WallTime ended_at;
  std::uint64_t output_bytes = 0;
};

// What a task is to those that come after it.
enum class Standing : std::uint8_t { awaited, satisfies, never_will };

// While it waits to be restarted, a task is pending and the rest is still its last attempt's.
struct Task {
  TaskState state = TaskState::pending;
  std::uint32_t attempt = 1;
  std::optional<int> pid;
  ProcessId keeper;
  std::optional<WallTime> started_at;
  std::optional<Time> began;      // On the group's clock; see GroupRun::paused_for.
  std::optional<Time> told_at;    // When it was told to stop, if its first process then lived.
  std::optional<Time> kill_at;    // Set once its processes are being stopped.
  std::optional<Time> signal_at;  // Set while the stop signal waits for its members.
  std::optional<Exit> exit;
  std::optional<Cause> failure;
  Time failed_at;
  Symptom symptom;
  bool gone = false;  // Its own processes are. Groups that it started may not be.
  Usage usage;
  std::optional<std::uint32_t> gpu_share;  // Which of its spec's.

  bool ready = false;
  bool notified = false;
  bool probe_passed = false;
  Chore probe;
  std::optional<std::string> status;
  std::optional<Time> warned_at;  // Of the last stall that it was allowed to survive.

  bool retried = false;  // Its failure leads to a restart, and so is none of the group's.
  bool restart_asked = false;
  bool interrupted = false;  // Someone has asked for it to end, so it is not restarted.
  std::uint32_t restarts = 0;
  std::optional<Time> restart_at;  // On the group's clock.
  std::vector<PastAttempt> earlier;

  Standing standing = Standing::awaited;  // Not stored.

  // Whether the stop came in time to be the reason for its end.
  bool was_told() const { return told_at && (!exit || *told_at <= exit->at); }
  bool needs_another_try() const { return state > TaskState::succeeded; }
  // What its attempt came to, once that is gone.
  TaskState outcome() const;
};

struct TaskCounts {
  std::uint32_t pending = 0;
  std::uint32_t running = 0;  // Or stopping.
  std::uint32_t succeeded = 0;
  std::uint32_t failed = 0;  // Or lost.
  std::uint32_t interrupted = 0;
  std::uint32_t skipped = 0;

  std::uint32_t& of(TaskState state);
  std::uint32_t total() const {
    return pending + running + succeeded + failed + interrupted + skipped;
  }
};

}  // namespace tether::core

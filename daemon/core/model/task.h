// What is known about one task.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/core/model/cause.h"
#include "daemon/core/model/types.h"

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
struct SignsOfLife {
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

// A program that tether runs for a group, under a keeper as it runs a task: a clean-up, a probe,
// a taking of stacks, or the writing of the report.
struct HelperJob {
  std::uint32_t attempt = 0;     // How often it has been started.
  std::optional<Time> deadline;  // Set while it runs. Time::max() if it has no time limit.
  bool overdue = false;          // It has been sent SIGKILL, since its time was up.

  bool is_running() const { return deadline.has_value(); }
};

// The latest change that tether-watch has found. Its first look counts the files' own times.
struct FileChange {
  Time at;
  std::string path;  // Empty if no file matches.
};

// The helper job that watches files for all tasks of one TaskSpec.
struct FileWatcher {
  std::string task;  // The name of the TaskSpec.
  HelperJob job;
  std::uint64_t arguments = 0;  // A hash of those that the job was started with.
  std::uint32_t failures = 0;   // Of the job, in a row.
  std::optional<Time> retry_at;
  std::optional<FileChange> change;
  bool is_change_due = false;  // The tasks have yet to be restarted for it.
};

// An attempt of a task or a group that was followed by another.
struct PastAttempt {
  std::uint32_t attempt = 0;
  std::optional<Cause> cause;
  WallTime started_at;
  WallTime ended_at;
  std::uint64_t output_bytes = 0;
};

// One run of a task's command. A restart replaces all of it.
struct TaskAttempt {
  struct Stopping {
    std::optional<Time> told_at;    // When it was told to stop, if its first process then lived.
    std::optional<Time> kill_at;    // Set once its processes are being stopped.
    std::optional<Time> signal_at;  // Set while the stop signal waits for its members to leave.
  };
  struct Readiness {
    bool is_ready = false;
    bool notified = false;  // It has sent READY=1.
    bool probe_passed = false;
    HelperJob probe;  // Once the task is ready, this tests whether it is alive.
  };
  struct Liveness {
    bool has_failed = false;  // A probe found so while there was no daemon.
    bool is_over = false;     // A probe has seen the task end.
  };
  // Whether another attempt follows this one, and when.
  struct Restart {
    // Its failure does not fail the group: it leads to a restart, or the task is an extra one.
    bool retried = false;
    bool asked = false;                 // A user has asked for one, or its files have changed.
    bool interrupted = false;           // A user has asked for the task to end, so there is none.
    std::optional<Time> at;             // On the group's clock. Time::max(): when its files change.
    std::string reason = "on request";  // Of `asked`.

    bool awaits_change() const { return at == Time::max(); }
  };
  struct Watch {
    std::optional<Time> warned_at;  // Of the last stall that it was allowed to survive.
  };

  // A revision has changed or removed the task while this attempt ran. It is stopped as the spec
  // that it was started with says.
  struct Outgoing {
    std::uint32_t turn = 0;  // It is stopped when those with a lower turn are gone.
    Duration grace{};
    int stop_signal = 0;
    bool stop_main_only = false;
    bool stop_all_at_once = false;
  };

  std::uint32_t number = 1;
  std::optional<int> pid;
  ProcessId keeper;
  std::optional<WallTime> started_at;
  std::optional<Time> began;               // The same moment, on the group's clock.
  std::optional<std::uint32_t> gpu_share;  // Which of its spec's shares of GPUs it runs on.
  std::optional<std::uint32_t> slot;       // What {%} stands for, if its command has that.
  std::optional<std::string> status;       // What it last sent as STATUS=.
  std::optional<Time> launched_at;         // Only of a watched task.
  Readiness readiness;
  Liveness liveness;
  Owned<Watchdog, Watch> watch;
  Stopping stop;
  std::optional<Exit> exit;
  std::optional<Cause> failure;
  Time failed_at;
  Symptom symptom;
  bool gone = false;  // Its own processes have all ended. Groups that it started may not have.
  Usage usage;
  Restart restart;
  std::optional<Outgoing> outgoing;

  // Whether the stop came in time to be the reason for its end.
  bool was_told() const { return stop.told_at && (!exit || *stop.told_at <= exit->at); }
  // What it came to, once it is gone.
  TaskState outcome() const;
};

// Whether a task lets the tasks that come after it start.
enum class Standing : std::uint8_t { awaited, satisfies, never_will };

struct Task {
  TaskState state = TaskState::pending;
  TaskAttempt attempt;         // While the task waits to be restarted, this is still the last one.
  std::uint32_t restarts = 0;  // In a row, for the delay and the limit.
  std::uint32_t same_failures = 0;  // How many in a row, up to its latest failure, were alike.
  std::vector<PastAttempt> earlier;
  Standing standing = Standing::awaited;  // Not stored.
  bool is_removed = false;  // A revision has taken it out of the group. Its logs stay.

  // Whether users see it no more.
  bool has_left() const { return is_removed && has_ended(state); }
  bool needs_another_try() const { return state > TaskState::succeeded && !is_removed; }
  // It runs, or has ended badly.
  bool is_troubled() const {
    return state != TaskState::pending && state != TaskState::skipped &&
           state != TaskState::succeeded;
  }
};

// The tasks of a group. One that has never been written to takes no memory, so that a batch pays
// only for the items that it has begun. A task counts as written to once it is got as non-const.
class TaskTable {
 public:
  struct Iterator {
    using value_type = Task;
    using difference_type = std::ptrdiff_t;

    const TaskTable* table = nullptr;
    TaskIndex index = 0;

    const Task& operator*() const { return (*table)[index]; }
    Iterator& operator++() { return *this = {table, index + 1}; }
    Iterator operator++(int) { return std::exchange(*this, {table, index + 1}); }
    bool operator==(const Iterator&) const = default;
  };

  std::size_t size() const { return written_.size(); }
  bool empty() const { return written_.empty(); }
  // The new ones are pending.
  void resize(std::size_t count);
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, static_cast<TaskIndex>(size())}; }

  const Task& operator[](TaskIndex index) const;
  Task& operator[](TaskIndex index);
  bool is_written(TaskIndex index) const { return written_[index] != nullptr; }
  // Makes a pending task skipped, which does not count as writing to it.
  void skip(TaskIndex index);
  // Undoes all writing to it.
  void forget(TaskIndex index) { written_[index].reset(); }

 private:
  std::vector<std::unique_ptr<Task>> written_;
  std::vector<bool> is_skipped_;  // Of those that are not written.
};

struct TaskCounts {
  std::uint32_t pending = 0;
  std::uint32_t running = 0;  // Or stopping.
  std::uint32_t succeeded = 0;
  std::uint32_t failed = 0;  // Or lost.
  std::uint32_t interrupted = 0;
  std::uint32_t skipped = 0;
  std::uint32_t removed = 0;  // Those that have left. They are not in the total.
  // More items may come for the first TaskSpec. In a group that has ended: its input was cut off.
  bool may_grow = false;

  std::uint32_t& of(TaskState state);
  std::uint32_t total() const {
    return pending + running + succeeded + failed + interrupted + skipped;
  }
};

}  // namespace tether::core

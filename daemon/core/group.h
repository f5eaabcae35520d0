// What is known about a group. GroupRun, Task and Resource are what the store keeps; the rest of
// Group is worked out from them.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/core/cause.h"
#include "daemon/core/spec.h"
#include "daemon/core/types.h"

namespace tether::core {

enum class GroupState : std::uint8_t {
  queued = 1,
  running = 2,
  paused = 3,
  stopping = 4,
  succeeded = 5,
  failed = 6,
  interrupted = 7,
};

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

enum class ResourceKind : std::uint8_t { path = 1 };
enum class ResourceState : std::uint8_t { held = 1, releasing = 2, released = 3, failed = 4 };

inline bool has_ended(GroupState state) { return state >= GroupState::succeeded; }
inline bool has_ended(TaskState state) { return state >= TaskState::succeeded; }
inline bool has_ended(ResourceState state) { return state >= ResourceState::released; }
std::string_view name_of(GroupState state);
std::string_view name_of(TaskState state);

// How a task's first process ended.
struct Exit {
  std::optional<int> code;
  std::optional<int> signal;
  Time at;
  WallTime wall;
};

// What an attempt has used. CPU time and memory are known only at its end.
struct Usage {
  std::optional<Duration> cpu_time;
  std::optional<std::uint64_t> peak_rss;
  std::uint32_t stragglers = 0;
  std::uint64_t output_bytes = 0;
  std::uint64_t dropped_bytes = 0;
  std::uint64_t disk_bytes = 0;
};

struct Task {
  TaskState state = TaskState::pending;
  std::uint32_t attempt = 1;
  std::optional<int> pid;
  std::optional<WallTime> started_at;
  std::optional<Time> deadline;  // On the group's clock; see GroupRun::paused_for.
  std::optional<Time> told_at;   // When it was told to stop, if its first process then lived.
  std::optional<Time> kill_at;   // Set once its processes are being stopped.
  std::optional<Exit> exit;
  std::optional<Cause> failure;
  bool gone = false;  // Its own processes are. Groups that it started may not be.
  Usage usage;

  // Not stored.
  std::vector<std::string> survivors;
};

// A hidden task: its latest attempt, and whether that is still running.
struct Chore {
  std::uint32_t attempt = 0;
  std::optional<Time> deadline;
  bool overdue = false;

  bool is_running() const { return deadline.has_value(); }
};

struct Resource {
  ResourceId id{};
  std::string name;
  ResourceKind kind = ResourceKind::path;
  std::string path;
  bool is_scratch = false;
  ResourceState state = ResourceState::held;
  std::string error;
  Chore chore;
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

struct TaskRef {
  GroupId group{};
  TaskIndex task = 0;
};

// How hurried a stop is.
struct Haste {
  std::optional<Duration> grace;  // In place of each task's own.
  std::optional<Time> kill_by;    // Whatever the grace.
};

// The part of a group that changes, and all that a list of groups shows. It is small.
struct GroupRun {
  GroupId id{};
  std::string name;
  std::vector<std::string> command;  // The start of the first task's.
  std::optional<TaskRef> parent;
  std::optional<ProcessId> owner;  // The group is interrupted when this process dies.

  GroupState state = GroupState::queued;
  std::uint32_t attempt = 1;
  WallTime created_at;
  std::optional<WallTime> started_at;
  std::optional<WallTime> ended_at;
  TaskCounts counts;
  std::uint64_t stragglers = 0;
  std::uint64_t dropped_bytes = 0;
  std::uint64_t disk_bytes = 0;
  std::vector<int> ports;  // One for each replicated TaskSpec, in order.

  // The group's clock is the monotonic one less `paused_for`, so a pause moves all its deadlines.
  Duration paused_for{};
  std::optional<Time> paused_since;
  std::optional<Time> deadline;

  // The earliest failure or interrupt decides between `failed` and `interrupted`.
  std::optional<Cause> cause;
  std::optional<Time> decided_at;
  std::string first_failure;
  Time first_failure_at;
  Haste haste;

  // Set when only report.json is left to do.
  std::optional<GroupState> outcome;
  Chore report;

  std::optional<int> exit_code() const;
};

struct Group {
  GroupSpec spec;
  std::vector<TaskSpec> task_specs;
  GroupRun run;
  std::vector<Task> tasks;
  std::map<ResourceId, Resource> resources;

  std::vector<TaskIndex> first_tasks;  // Of each TaskSpec.
  std::map<std::string, std::size_t, std::less<>> spec_by_name;
  std::map<std::string, std::size_t> spec_by_request;
  std::map<std::size_t, std::size_t> port_of;  // For a TaskSpec, its place in GroupRun::ports.
  bool awaiting_ports = false;
  std::deque<TaskIndex> startable;  // May hold tasks that are no longer pending.
  std::set<TaskIndex> active;       // Running or stopping.
  std::map<TaskIndex, std::set<GroupId>> children;

  GroupId id() const { return run.id; }

  // Appends the pending tasks that `task_spec` stands for.
  TaskRange add_tasks(TaskSpec task_spec);

  std::size_t spec_index(TaskIndex task) const;
  const TaskSpec& spec_of(TaskIndex task) const { return task_specs[spec_index(task)]; }
  TaskRange tasks_of(std::size_t spec_index) const;
  std::string task_name(TaskIndex task) const;
  AttemptKey attempt_of(TaskIndex task) const;
  const TaskSpec* added_by(const std::string& request_id) const;

  // One task, or all the replicas of one.
  std::optional<TaskRange> find_tasks(std::string_view name) const;
  // The same, and all tasks for an empty name. Throws Refusal.
  TaskRange select(std::string_view name) const;
};

// A group as the store has it: only the tasks that have left their first state.
struct StoredGroup {
  GroupSpec spec;
  std::vector<TaskSpec> task_specs;
  GroupRun run;
  std::vector<std::pair<TaskIndex, Task>> tasks;
  std::vector<Resource> resources;
};

Group assemble(StoredGroup stored);

// GROUP or GROUP/TASK, as users write it.
struct Target {
  std::optional<GroupId> id;
  std::string name;  // If there is no id.
  std::string task;

  // Both throw Refusal.
  static Target parse(std::string_view text);
  static Target parse_group(std::string_view text);

  Refusal not_found() const;
};

}  // namespace tether::core

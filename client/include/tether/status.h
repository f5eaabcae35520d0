// What is known about groups, tasks and the daemon. An empty optional is not known, or not yet.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tether/spec.h"

namespace tether {

// Counts from 1, and is never reused by a daemon's home.
using GroupId = std::uint64_t;
using Time = std::chrono::system_clock::time_point;

// In each of these enums, `unknown` stands for a value from a newer daemon.
enum class GroupState {
  unknown,
  queued,
  running,
  paused,
  stopping,
  succeeded,
  failed,
  interrupted
};

enum class TaskState {
  unknown,
  pending,
  running,
  stopping,  // It was told to stop, or its first process has exited and others are left.
  succeeded,
  failed,
  interrupted,  // It ended after it was told to. This is no error.
  skipped,      // It never started.
  lost,         // Its keeper was killed, or the machine restarted.
};

enum class CauseKind {
  unknown,
  exit,        // A task exited with a code other than 0.
  signal,      // A task was killed by a signal that tether did not send.
  oom,         // A task ran out of memory.
  spawn,       // A task could not be started.
  early_exit,  // A task exited with 0 while it was still needed.
  stall,       // A task stopped showing signs of life.
  timeout,     // A task or the group ran out of time.
  reported,    // A process said that it had failed.
  cleanup,     // A clean-up failed, or a process could not be killed.
  lost,        // A task's outcome is unknown.
  dependency,  // A group that this one waited for did not succeed.
  interrupt,   // Someone asked for the stop.
};

enum class ResourceKind { unknown, path, shm, command, callback };
enum class ResourceState { unknown, held, releasing, released, failed, kept };

// The enumerator's name, which is also what `tether status` shows.
std::string_view to_string(GroupState state);
std::string_view to_string(TaskState state);
std::string_view to_string(TaskKind kind);
std::string_view to_string(CauseKind kind);
std::string_view to_string(ResourceKind kind);
std::string_view to_string(ResourceState state);

// Whether all processes are gone, the output is on disk and the resources are released.
bool has_ended(GroupState state);

// Why a group, or a task, did not succeed.
struct Cause {
  CauseKind kind = CauseKind::unknown;
  std::string task{};                   // The task to blame. Empty if there is none.
  std::optional<int> exit_code{};       // That task's.
  std::optional<int> signal{};          // The signal that killed that task.
  std::string message{};                // One line. It does not repeat the task's name.
  std::vector<std::string> evidence{};  // What led to this verdict, a sentence each.
  std::string host{};                   // In a group on several nodes: where it happened.
  std::optional<unsigned> rank{};  // Of a replica, or of a rank that a launcher started in `task`.
  bool host_fault = false;         // The host's hardware has failed, and not the program.
};

// Samples of a group's processes show that none of them makes progress.
struct Stuck {
  std::string task{};                   // The task to blame. Empty if there is no such one.
  std::optional<unsigned> rank{};       // As in Cause.
  Time since{};                         // When the group last moved.
  std::string summary{};                // One line, with the task's name and where it is.
  std::vector<std::string> evidence{};  // Where the others are, a sentence each.
};

// An attempt of a group or of a task that was followed by another.
struct Attempt {
  unsigned attempt = 0;          // Counts from 1.
  std::optional<Cause> cause{};  // If it failed.
  Time ended_at{};
};

// One command and every process descended from it. Its pid, exit code, signal and times are those
// of its first process.
struct TaskStatus {
  std::string name{};
  unsigned index = 0;  // Its place in the group, from 0.
  TaskState state = TaskState::unknown;
  unsigned attempt = 0;  // Counts from 1.
  std::optional<int> pid{};
  bool ready = false;
  std::optional<int> exit_code{};
  std::optional<int> signal{};
  std::optional<Time> started_at{};
  std::optional<Time> ended_at{};
  std::optional<double> cpu_seconds{};            // Of all its processes, once it has ended.
  std::optional<std::uint64_t> peak_rss_bytes{};  // Of its largest process, once it has ended.
  std::uint64_t stragglers = 0;                   // As in GroupStatus.
  std::uint64_t dropped_bytes = 0;                // As in GroupStatus.
  std::optional<Cause> failure{};                 // If it failed or was lost.
  TaskKind kind = TaskKind::job;
  // Its last error was one that another's failure brings about, such as a closed connection.
  bool victim = false;
  std::optional<std::string> status{};      // What it last said of itself.
  std::vector<std::string> gpus{};          // Its own devices.
  std::optional<Duration> silent_for{};     // While it runs: since its last output or heartbeat.
  std::optional<std::string> item{};        // In a batch; cut to about 1,000 bytes.
  std::string waiting_for{};                // While it is pending, unless it is only for its turn.
  std::vector<Attempt> earlier_attempts{};  // The last 5, oldest first.
  std::string last_error{};  // The last that it printed before its end, however it ended.
  // These two, and `cpu_seconds` of a task that runs, come only from Group::live_status.
  std::optional<std::uint64_t> rss_bytes{};
  std::string last_line{};
  unsigned same_failures = 0;  // How many attempts in a row have ended with `failure`'s error.
  std::string host{};          // With GroupStatus::nodes: the one that it runs on.
};

// One of the machines that a group runs on.
struct NodeStatus {
  std::string host{};
  unsigned first_rank = 0;
  unsigned ranks = 0;
  std::optional<GroupState> state{};  // Of the group there.
  std::string error{};                // Why its tasks are missing. Empty if they are not.
};

// Something that is cleaned up when its group ends.
struct ResourceStatus {
  std::uint64_t id = 0;
  std::string name{};
  ResourceKind kind = ResourceKind::unknown;
  ResourceState state = ResourceState::unknown;
  std::string error{};   // Why its clean-up failed. Empty if it did not.
  std::string detail{};  // The path, the shared memory's name or the command, shortened.
};

// A process that has joined a group.
struct MemberStatus {
  std::uint64_t id = 0;
  std::string name{};
  int pid = 0;
  std::string task{};  // Empty for a member from outside.
};

// The number of a group's tasks in each state.
struct TaskCounts {
  unsigned total = 0;
  unsigned pending = 0;
  unsigned running = 0;  // Or stopping.
  unsigned succeeded = 0;
  unsigned failed = 0;  // Or lost.
  unsigned interrupted = 0;
  unsigned skipped = 0;
  // The input of its batch is open, so more may come. In a group that has ended: it was cut off.
  bool more_items = false;
};

// A group at one moment. A summary is one whose `tasks` and `resources` are left empty.
struct GroupStatus {
  GroupId id = 0;
  std::string name{};
  GroupState state = GroupState::unknown;
  unsigned attempt = 0;            // Counts from 1.
  std::optional<int> exit_code{};  // What `tether run` exits with.
  std::optional<Time> created_at{};
  std::optional<Time> started_at{};
  std::optional<Time> ended_at{};
  std::optional<Cause> cause{};  // If it failed or was interrupted. Provisional until the end.
  std::string first_failure{};   // The task that was first seen to fail, if any.
  std::vector<TaskStatus> tasks{};
  std::vector<ResourceStatus> resources{};
  TaskCounts counts{};
  // Processes that had outlived their parents or their task's first process, and were ended.
  std::uint64_t stragglers = 0;
  std::uint64_t dropped_bytes = 0;     // Output that a full disk could not take.
  std::vector<std::string> command{};  // Of its first task, cut to about 1,000 bytes.
  std::optional<GroupId> parent{};     // The group from one of whose tasks it was run.
  // The final state. It is known a moment before `state` takes it, while report.json is written.
  std::optional<GroupState> outcome{};
  unsigned resource_peak = 0;           // The most resources that it has had at once.
  std::vector<MemberStatus> members{};  // Left out of a summary.
  std::string queue{};
  int priority = 0;
  std::string waiting_for{};                // While it is queued, in words.
  std::vector<std::string> gpus{};          // The devices that it holds, or held.
  std::vector<Attempt> earlier_attempts{};  // The last 20, oldest first.
  unsigned stored_stacks = 0;               // How many takings of stacks are stored with it.
  bool batch = false;                       // Its tasks are items.
  std::string user{};                       // Whose it is.
  bool restricted = false;  // It is another user's, so its name, command and cause say nothing.
  std::optional<Stuck> stuck{};  // While it looks stuck.
  // What the cause does not tell, a sentence each: how many attempts failed alike, and which tasks
  // crashed while they were stopping.
  std::vector<std::string> notes{};
  std::vector<NodeStatus> nodes{};  // By node rank. Only from a group that is on_all_nodes().
  std::map<std::string, unsigned> ports{};  // Its free ports, once they have been chosen.
  std::string file{};                       // The first group file that it was made from, if any.
  std::vector<SourceFile> files{};          // As last submitted or applied. Not in Client::list.
  std::optional<Time> start_at{};           // While it waits for that time.
};

// Something that happened.
struct Event {
  std::uint64_t seq = 0;  // Counts from 1 over all groups, without gaps.
  Time time{};
  GroupId group = 0;
  std::string task{};     // Empty for the group as a whole.
  std::string type{};     // "group_started", "task_ended" and so on.
  std::string state{};    // Of the task, or else of the group, afterwards.
  std::string message{};  // Details for a person. May be empty.
};

struct DaemonStatus {
  int pid = 0;
  std::string address{};  // unix:PATH.
  std::string home{};     // The folder of its state and logs.
  std::string version{};
  Time started_at{};
  unsigned live_groups = 0;
  bool on_demand = false;     // A client started it: it exits when idle, and comes back if killed.
  std::string store_error{};  // Why its store cannot be written. Empty if it can.
  std::vector<std::string> gpus{};  // The devices that it hands out.
  std::string no_limits{};  // Why tasks cannot have limits on memory and CPUs. Empty if they can.
  bool multi_user = false;
  std::string remote_address{};   // HOST:PORT, if it takes clients over mutual TLS.
  std::string metrics_address{};  // HOST:PORT, if it serves Prometheus metrics.
  std::string caller{};           // The user that it takes the caller for.
  bool caller_is_admin = false;
};

}  // namespace tether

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
#include "daemon/core/node.h"
#include "daemon/core/resource.h"
#include "daemon/core/spec.h"
#include "daemon/core/task.h"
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

inline bool has_ended(GroupState state) { return state >= GroupState::succeeded; }
std::string_view name_of(GroupState state);

struct TaskRef {
  GroupId group{};
  TaskIndex task = 0;
};

// How hurried a stop is.
struct Haste {
  std::optional<Duration> grace;  // In place of each task's own.
  std::optional<Time> kill_by;    // Whatever the grace.
};

// Stacks that are kept with a group. They are the output of a chore.
struct StoredStacks {
  std::uint32_t chore = 0;
  WallTime time;
  std::string reason;
};

// The part of a group that changes, and all that a list of groups shows. It is small.
struct GroupRun {
  GroupId id{};
  std::string name;
  std::vector<std::string> command;  // The start of the first task's.
  std::uint32_t account = 0;
  std::string user;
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
  std::vector<int> ports;  // One for each of `free_ports`, then for each replicated TaskSpec.
  std::uint32_t resource_peak = 0;
  bool is_batch = false;

  std::string queue;
  int priority = 0;
  std::vector<GroupId> awaited;  // Groups that have yet to succeed.
  std::uint32_t wanted_gpus = 0;
  std::vector<std::string> gpus;
  bool holds_slot = false;
  bool queue_is_paused = false;  // Not stored.

  // The group's clock is the monotonic one less `paused_for`, so a pause moves all its deadlines.
  Duration paused_for{};
  std::optional<Time> paused_since;
  std::optional<Time> deadline;

  // The earliest failure, interrupt or end of its work decides how it ends.
  std::optional<Cause> cause;
  std::optional<Time> decided_at;
  std::string first_failure;
  Time first_failure_at;
  std::optional<TaskIndex> deciding_task;  // If it was its own failure, which is then ranked.
  bool must_stop = false;                  // As soon as nothing holds that back.
  std::optional<Time> settle_until;
  std::optional<TaskIndex> stuck_task;  // It was still alive and silent at that time.
  std::vector<std::string> stack_evidence;
  Haste haste;
  std::optional<Time> outsiders_until;  // Members from outside are waited for until then.

  std::optional<Time> warned_at;  // Of the last stall that it was allowed to survive.
  Chore stacks;
  std::vector<StoredStacks> stored_stacks;

  bool restart_asked = false;
  bool is_final = false;       // It is not restarted, whatever comes of this attempt.
  std::uint32_t restarts = 0;  // After failures.
  std::string last_restart_request;
  std::vector<PastAttempt> earlier;

  // For a group on several nodes.
  NodeId node{};
  std::optional<Roster> roster;
  Round round;

  // Set when only report.json is left to do.
  std::optional<GroupState> outcome;
  Chore report;

  bool starts_at_once() const { return queue.empty() && awaited.empty() && wanted_gpus == 0; }
  std::optional<int> exit_code() const;
  std::vector<StoredStacks> finished_stacks() const;
  // What it waits for while it is queued, or is ahead of its other nodes, in words.
  std::string waiting_for() const;
};

// Where the tasks of one TaskSpec stand among the group's dependencies.
struct Stage {
  std::vector<std::size_t> needs;
  std::vector<std::size_t> needed_by;
  std::uint32_t satisfying = 0;  // How many of its tasks have each Standing.
  std::uint32_t hopeless = 0;
  std::uint32_t active = 0;
  std::vector<TaskIndex> blocked;  // Its pending tasks that wait for a stage that it needs.
  // While the group stops: how many of `needed_by` have yet to be cleared away.
  std::optional<std::size_t> dependents_left;
};

// A reason to take stacks.
struct Alarm {
  enum class Kind { request, warning, timeout, stall, settled };

  Kind kind = Kind::request;
  std::optional<TaskRange> tasks;    // None: the whole group, and its members from outside.
  std::optional<TaskIndex> accused;  // It has failed, and is stopped once the stacks are taken.
  std::string reason;
  Time at;
  Duration period{};  // For a stall: how long the silence has lasted.

  bool holds_stop() const { return kind > Kind::warning; }
};

// A member, as its group lists it.
struct Seat {
  std::string name;
  ProcessId process;
  std::optional<TaskIndex> task;
};

// What the watchdog knows about a running task.
struct Vitals {
  Pulse pulse;
  bool is_polled = false;
  std::vector<std::string> survivors;  // Processes that SIGKILL has not ended yet.
};

struct Group {
  GroupSpec spec;
  std::vector<TaskSpec> task_specs;
  GroupRun run;
  std::vector<Task> tasks;
  std::map<ResourceId, Resource> resources;

  std::vector<TaskIndex> first_tasks;  // Of each TaskSpec.
  std::vector<Stage> stages;           // The same.
  std::map<std::string, std::size_t, std::less<>> spec_by_name;
  std::map<std::string, std::size_t> spec_by_request;
  std::map<std::size_t, std::size_t> port_of;  // For a TaskSpec, its place in GroupRun::ports.
  bool awaiting_ports = false;
  std::vector<int> stale_ports;     // Of the last attempt.
  std::deque<TaskIndex> startable;  // May hold tasks that are no longer pending.
  std::set<TaskIndex> active;       // Running or stopping.
  std::set<TaskIndex> delayed;      // Those with a `restart_at`.
  std::map<TaskIndex, std::set<GroupId>> children;
  bool has_jobs = false;
  std::size_t services = 0;
  std::uint32_t unfinished_work = 0;  // Jobs and setups that have not ended.
  std::uint32_t active_work = 0;
  std::optional<Time> work_ended_at;  // Of the last of those so far.

  std::map<std::string, ResourceId> live_resources;
  std::map<std::string, ResourceId> resource_by_request;
  std::set<std::pair<TaskIndex, ResourceId>> task_resources;  // The live ones.
  std::deque<ResourceId> ended_resources;

  std::map<MemberId, Seat> members;
  std::map<std::optional<TaskIndex>, std::set<MemberId>> members_in;  // No task: from outside.
  bool has_opener = false;

  std::map<TaskIndex, Vitals> vitals;
  Time watched_from;  // No silence before this counts.
  Time alive_at;
  Time extended_until;
  bool is_polled = false;
  std::vector<Alarm> alarms;         // For the next taking of stacks.
  std::vector<Alarm> served_alarms;  // For the one under way.
  std::size_t stop_holds = 0;        // How many of both kinds hold the stop.

  std::vector<Peer> peers;  // By node rank, this node too. Empty until they have been heard.

  GroupId id() const { return run.id; }

  // Appends the pending tasks that `task_spec` stands for.
  TaskRange add_tasks(TaskSpec task_spec);
  // Ties a stage to those that its spec names in `after`, which must all be there.
  void link_stage(std::size_t spec_index);
  // Works out all that follows from the states of its tasks.
  void index_tasks();
  // Keeps those figures up to date. Call it with -1 before a task's state changes, and 1 after.
  void tally(TaskIndex task, int sign);
  // The same for a task's Standing, after any change. Tasks that need not wait become startable.
  void review_standing(TaskIndex task);

  // A stage that keeps this task from starting: one that never will let it, if there is such.
  std::optional<std::size_t> obstacle_to(TaskIndex task) const;
  // What a pending task waits for, in words.
  std::string waiting_for(TaskIndex task) const;

  // The most tasks that it could run at once, if it had so many more.
  std::size_t at_once(std::size_t more) const {
    return std::min(tasks.size() + more,
                    spec.max_parallel > 0 ? spec.max_parallel + services : SIZE_MAX);
  }
  std::size_t wanted_ports() const { return spec.free_ports.size() + port_of.size(); }
  // Whether its tasks may have to do with each other.
  bool is_linked() const { return spec.rendezvous || (!run.is_batch && tasks.size() > 1); }
  // The rank of this node's first task.
  std::uint32_t first_rank() const { return run.roster ? run.roster->self().first_rank : 0; }
  // Whether its `stall` has passed since its last sign of life.
  bool is_silent() const { return run.state == GroupState::running && run.warned_at >= alive_at; }
  // Whether it may still start and restart tasks.
  bool is_going() const { return run.state < GroupState::stopping && !run.must_stop; }
  Time clock(Time now) const { return run.paused_since.value_or(now) - run.paused_for; }

  std::size_t spec_index(TaskIndex task) const;
  const TaskSpec& spec_of(TaskIndex task) const { return task_specs[spec_index(task)]; }
  TaskRange tasks_of(std::size_t spec_index) const;
  std::string task_name(TaskIndex task) const;
  AttemptKey attempt_of(TaskIndex task) const;
  const std::string& item_of(TaskIndex task) const;
  std::vector<std::string> gpus_of(TaskIndex task) const;
  std::vector<std::string> gpus_of(const TaskSpec& task_spec, std::uint32_t first_share,
                                   std::uint32_t shares) const;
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

// "group 7", for messages.
std::string label(const Group& group);

// For a request that came when the group was stopping or had ended.
Refusal too_late(const Group& group, const std::string& action);

// GROUP or GROUP/TASK, as users write it.
struct Target {
  std::optional<GroupId> id;
  std::string name;  // If there is no id.
  std::string task;
  std::uint32_t account = 0;  // Each has names of its own.

  // Both throw Refusal.
  static Target parse(std::string_view text);
  static Target parse_group(std::string_view text);

  Refusal not_found() const;
};

}  // namespace tether::core

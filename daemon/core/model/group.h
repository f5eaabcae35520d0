// What is known about a group. The specs, GroupRun, Task and Resource are what the store keeps. The
// rest of Group is worked out from them, or learned again by a new daemon.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/batch/running_median.h"
#include "daemon/core/model/cause.h"
#include "daemon/core/model/member.h"
#include "daemon/core/model/node.h"
#include "daemon/core/model/queue.h"
#include "daemon/core/model/resource.h"
#include "daemon/core/model/spec.h"
#include "daemon/core/model/stacks.h"
#include "daemon/core/model/task.h"
#include "daemon/core/model/types.h"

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

// What shortens a stop.
struct StopDeadline {
  std::optional<Duration> grace;  // In place of each task's own.
  std::optional<Time> kill_by;    // SIGKILL is sent by then, whatever the grace.
};

// One run of all the group's tasks. A restart of the group replaces all of it.
struct GroupAttempt {
  struct Watch {
    Time alive_at;                  // The latest sign of life from any task. Not stored.
    std::optional<Time> warned_at;  // Of the last stall that it was allowed to survive.
    // On several nodes, the stacks are kept until the nodes compare them.
    bool wants_stacks = false;
    std::vector<StackSummary> stacks;
    std::vector<TaskIndex> quiet;  // At the stacks, these had been silent since the trouble began.
  };

  std::uint32_t number = 1;

  // The earliest failure, interrupt or end of its work decides how it ends. A cause without
  // `decided_at` is only a fallback, which any of the first two replaces.
  std::optional<Cause> cause;
  std::optional<Time> decided_at;
  std::string first_failure;  // The name of the task.
  Time first_failure_at;
  // The task whose own failure has decided. Set until the failures have been ranked for good.
  std::optional<TaskIndex> deciding_task;
  std::optional<Time> settle_until;     // The stop waits until then for a culprit to show itself.
  std::optional<TaskIndex> stuck_task;  // It was still alive and silent when that time was up.
  std::optional<std::uint32_t> stuck_rank;  // In that task, if a launcher has started ranks there.
  std::vector<std::string> stack_evidence;
  std::optional<Time> work_ended_at;  // When the latest job or setup ended. Not stored.

  bool must_stop = false;  // It stops as soon as it waits for neither a culprit nor stacks.
  StopDeadline stop_deadline;
  std::optional<Time> outsiders_until;  // Members from outside are waited for until then.
  bool restart_asked = false;
  std::string interruption;  // On several nodes: the reason of an interrupt on this one.
  std::vector<std::string> cleanup_failures;  // On several nodes: the first few on this one.
  std::vector<std::string> notes;  // What users should know, and the cause does not tell.

  Owned<Watchdog, Watch> watch;
  Owned<Nodes, NodeAttempt> nodes;
};

// The monotonic clock less the time spent paused, so that a pause moves all of a group's deadlines.
struct GroupClock {
  Duration paused_for{};
  std::optional<Time> paused_since;

  Time at(Time now) const { return paused_since.value_or(now) - paused_for; }
};

// The first attempt of this job runs a private etcd, and a later one removes its files.
struct EtcdJob {
  HelperJob job;

  bool is_serving() const { return job.attempt == 1 && job.is_running(); }
  bool has_left_nothing() const { return job.attempt != 1 && !job.is_running(); }
};

// The part of a group that changes, and all that a list of groups shows. It is small.
struct GroupRun {
  // Sums over all attempts of all tasks.
  struct Totals {
    std::uint64_t stragglers = 0;
    std::uint64_t dropped_bytes = 0;
    std::uint64_t disk_bytes = 0;
  };
  struct Restarts {
    bool ruled_out = false;           // It is not restarted, whatever comes of this attempt.
    std::uint32_t count = 0;          // After failures.
    std::uint32_t same_failures = 0;  // How many in a row, up to the last of `earlier`, were alike.
    std::string last_request;
    std::vector<PastAttempt> earlier;
  };
  // A revision is a change that `apply` or `scale` makes.
  struct Revisions {
    std::uint32_t latest = 0;
    std::uint32_t settled = 0;  // All that the revisions up to this one have stopped is gone.
  };

  GroupId id{};
  std::string name;
  std::vector<std::string> command;  // The start of the first task's.
  std::uint32_t account = 0;
  std::string user;
  std::optional<TaskRef> parent;
  std::optional<ProcessId> owner;  // The group is interrupted when this process dies.
  bool is_batch = false;

  GroupState state = GroupState::queued;
  GroupAttempt attempt;
  Restarts restarts;
  WallTime created_at;
  std::optional<WallTime> started_at;
  std::optional<WallTime> ended_at;
  GroupClock clock;
  std::optional<Time> deadline;  // Of its timeout, on that clock.
  TaskCounts counts;
  Totals totals;
  // One for each of `free_ports`, then for each replicated TaskSpec. 0: it has yet to be chosen.
  std::vector<int> ports;
  std::optional<GroupState> outcome;  // Set when only report.json and a private etcd are left.
  HelperJob report;

  Owned<Admission, Placement> placement;
  Owned<Resources, std::uint32_t> resource_peak;
  Owned<Watchdog, GroupStacks> stacks;
  Owned<StuckDetector, GroupSampling> sampling;
  Owned<Nodes, NodeIdentity> node;
  Owned<PrivateEtcd, EtcdJob> etcd;
  Owned<FileWatch, std::vector<FileWatcher>> watchers;

  Revisions revisions;
  std::vector<std::string> port_names;  // The spec's `free_ports`.
  std::string file;                     // The first group file of the spec.
  std::string input_error;              // Why the input of its batch broke off.
  // If `restart` has made it: the group that it repeats or, if that was a repeat too, the first.
  std::optional<GroupId> origin;

  std::optional<int> exit_code() const;
  // What it waits for while it is queued, or is ahead of its other nodes, in words.
  std::string waiting_for() const;
};

// The tasks of one TaskSpec, as a node in the graph that `after` makes.
struct Stage {
  std::vector<std::size_t> needs;
  std::vector<std::size_t> needed_by;
  std::uint32_t satisfying = 0;  // How many of its tasks have Standing::satisfies,
  std::uint32_t hopeless = 0;    // and Standing::never_will.
  std::uint32_t active = 0;
  std::vector<TaskIndex> blocked;  // Its pending tasks that wait for a stage that it needs.
  // While the group stops: how many of `needed_by` have yet to end.
  std::optional<std::size_t> dependents_left;
  // Only with a `timeout_percent`: the times of its tasks that have succeeded, and what follows.
  common::RunningMedian<Duration> run_times;
  std::optional<Duration> time_limit;
};

// Which tasks may start next.
struct Schedule {
  std::vector<Stage> stages;        // One for each TaskSpec.
  std::deque<TaskIndex> startable;  // May hold tasks that are no longer pending.
  std::set<TaskIndex> delayed;      // Those that wait for the time of their restart.
  bool has_jobs = false;            // Other than extra ones.
  std::size_t services = 0;
  std::uint32_t unfinished_work = 0;  // Jobs and setups that have not ended.
  std::uint32_t active_work = 0;
  bool has_empty_service = false;  // One is scaled to 0, and may be scaled up again.
  // The outgoing attempts, by their turn. It may hold some that have ended since.
  std::set<std::pair<std::uint32_t, TaskIndex>> outgoing;
  std::optional<std::uint32_t> stopping_turn;  // Those of this turn have been told to stop.
  std::uint32_t unstored_revisions = 0;
};

// Consecutive tasks of one TaskSpec.
struct TaskBlock {
  TaskIndex first_task = 0;
  std::uint32_t first_replica = 0;
  std::size_t spec_index = 0;
};

// What the watchdog knows about a running task.
struct WatchedTask {
  SignsOfLife signs;
  bool is_polled = false;              // Its keeper has been asked for later signs.
  std::vector<std::string> survivors;  // Processes that SIGKILL has not ended yet.
};

struct GroupWatch {
  std::map<TaskIndex, WatchedTask> tasks;  // The active ones that a keeper has reported on.
  std::set<TaskIndex> extending;           // Those of them that have sent EXTEND_TIMEOUT_USEC.
  Time watched_from;                       // No silence before this counts.
  bool is_polled = false;
  std::vector<StackRequest> waiting_requests;  // For the next taking of stacks.
  std::vector<StackRequest> served_requests;   // For the one under way.
  std::size_t stop_holds = 0;                  // How many of both kinds hold back the stop.
};

// What admission knows of the free memory, for a group with `min_free_memory`.
struct MemoryWait {
  std::optional<Time> read_at;
  std::uint64_t available = 0;
  bool is_reading = false;
  bool is_short = false;
  bool has_told = false;
  std::map<TaskIndex, Time> new_tasks;  // Those that have only just started, and when.
};

// About the items of the first TaskSpec, the only one that can be given more.
struct BatchInput {
  std::uint64_t bytes = 0;
  std::uint64_t stored = 0;  // So many are known to be in the store, if the group is.
};

// Items that were added together, and became consecutive tasks.
struct AddedItems {
  std::uint32_t first_item = 0;
  TaskIndex first_task = 0;
  std::vector<std::string> items;
};

struct Group {
  GroupSpec spec;
  std::vector<TaskSpec> task_specs;
  GroupRun run;
  TaskTable tasks;

  std::vector<TaskIndex> first_tasks;  // Of each TaskSpec.
  std::vector<TaskBlock> blocks;       // In the order of their tasks.
  std::map<std::string, std::size_t, std::less<>> spec_by_name;
  std::map<std::string, std::size_t> spec_by_request;
  std::map<std::size_t, std::size_t> port_of;  // For a TaskSpec, its place in GroupRun::ports.
  std::set<std::size_t> watched_specs;         // The TaskSpecs that have `watch`.
  std::set<TaskIndex> active;                  // Running or stopping.
  Schedule schedule;
  BatchInput input;
  std::map<TaskIndex, std::set<GroupId>> children;  // The live groups that each task has started.

  Owned<Admission, MemoryWait> memory;
  Owned<Resources, GroupResources> resources;
  Owned<Members, GroupMembers> members;
  Owned<Watchdog, GroupWatch> watch;
  // By node rank, this node too. Empty until etcd has told of them. While another node leads, they
  // have only what its summary passes on.
  Owned<Nodes, std::vector<Peer>> peers;
  Owned<Nodes, Summary> summary;

  GroupId id() const { return run.id; }

  // Appends the pending tasks that `task_spec` stands for.
  TaskRange add_tasks(TaskSpec task_spec);
  // Appends pending tasks to a TaskSpec that has too few for its replicas, and returns them.
  TaskRange add_replicas(std::size_t spec_index);
  // The same for more items of the first TaskSpec.
  TaskRange add_items(const std::vector<std::string>& items);
  // Notes in the schedule that the group has such a TaskSpec.
  void count_stage(const TaskSpec& task_spec, std::size_t spec_index);
  // Ties a stage to those that its spec names in `after`, which must all be there.
  void link_stage(std::size_t spec_index);
  // Works out all that follows from the states of its tasks.
  void index_tasks();
  // Keeps the counts up to date. Call it with -1 before a task's state changes, and 1 after.
  void tally(TaskIndex task, int sign);
  // Makes a pending task skipped. There may be a million, so it gets no row: assemble() skips it
  // again.
  void skip(TaskIndex task);
  // The same for a task's Standing, after any change. Tasks that need not wait become startable.
  void review_standing(TaskIndex task);

  // A stage that keeps this task from starting: one that never will let it, if there is such.
  std::optional<std::size_t> obstacle_to(TaskIndex task) const;
  // What a pending task waits for, in words.
  std::string waiting_for(TaskIndex task) const;

  // The most tasks that it could run at once, if it had so many more.
  std::size_t at_once(std::size_t more) const {
    return std::min(tasks.size() + more,
                    spec.max_parallel > 0 ? spec.max_parallel + schedule.services : SIZE_MAX);
  }
  std::size_t missing_ports() const {
    return wanted_ports() - run.ports.size() + std::ranges::count(run.ports, 0);
  }
  std::size_t wanted_ports() const { return spec.free_ports.size() + port_of.size(); }
  // Whether one of its tasks could fail because another did.
  bool is_linked() const { return spec.rendezvous || (!run.is_batch && tasks.size() > 1); }
  const std::optional<Roster>& roster() const { return run.node->roster; }
  // The rank of this node's first task.
  std::uint32_t first_rank() const { return roster() ? roster()->self().first_rank : 0; }
  // Whether its `stall` has passed since its last sign of life.
  bool is_silent() const {
    return run.state == GroupState::running &&
           run.attempt.watch->warned_at >= run.attempt.watch->alive_at;
  }
  // Whether it may still start and restart tasks.
  bool is_going() const { return run.state < GroupState::stopping && !run.attempt.must_stop; }

  TaskAttempt& attempt(TaskIndex task) { return tasks[task].attempt; }
  const TaskAttempt& attempt(TaskIndex task) const { return tasks[task].attempt; }
  // Null unless the task is active, and its keeper has reported on it.
  const WatchedTask* watched(TaskIndex task) const;

  const TaskBlock& block_of(TaskIndex task) const;
  std::size_t spec_index(TaskIndex task) const { return block_of(task).spec_index; }
  // Its place among the tasks of its TaskSpec, from 0.
  std::uint32_t replica_of(TaskIndex task) const;
  // The N in an item's name job.N. It is the item's place in the batch that was first submitted.
  std::uint32_t item_number(TaskIndex task) const {
    return spec_of(task).number_at(replica_of(task));
  }
  const TaskSpec& spec_of(TaskIndex task) const { return task_specs[spec_index(task)]; }
  // This and the two below that find tasks by name include those that were removed.
  TaskSet tasks_of(std::size_t spec_index) const;
  std::vector<TaskIndex> active_among(const TaskSet& some) const;
  std::string task_name(TaskIndex task) const;
  // Nothing unless the task is a replica.
  std::optional<std::uint32_t> rank_of(TaskIndex task) const;
  AttemptKey key_of(TaskIndex task) const;
  const std::string& item_of(TaskIndex task) const;
  std::vector<std::string> gpus_of(TaskIndex task) const;
  std::vector<std::string> gpus_of(const TaskSpec& task_spec, std::uint32_t first_share,
                                   std::uint32_t shares) const;
  const TaskSpec* added_by(const std::string& request_id) const;

  // One task, or all the replicas of one.
  std::optional<TaskSet> find_tasks(std::string_view name) const;
  // The same, and all tasks for an empty name. Throws Refusal.
  TaskSet select(std::string_view name) const;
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
// The same without the schedule, and with the counts as they were stored. Only for reading.
Group assemble_for_reading(StoredGroup stored);

// "group 7", for messages.
std::string label(const Group& group);

// For a request that came when the group was stopping or had ended.
Refusal too_late(const Group& group, const std::string& action);

}  // namespace tether::core

// The watchdog catches timeouts and stalls, and has stacks taken. It owns each group's signs of
// life, its requests for stacks and its stored stacks. It stops nothing: it returns a Failure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/core/context/context.h"
#include "daemon/core/context/groups.h"
#include "daemon/core/context/helper_jobs.h"
#include "daemon/core/members/members.h"

namespace tether::core {

class Watchdog {
 public:
  // Stacks that have been taken, or could not be.
  struct Findings {
    std::vector<StackRequest> requests;
    std::optional<TaskIndex> odd;           // The task whose stacks differ from the others'.
    std::optional<std::uint32_t> odd_rank;  // In that task, if a launcher has started ranks there.
    std::vector<std::string> evidence;
  };

  Watchdog(Context& context, const Groups& groups, Members& members)
      : context_(context), groups_(groups), members_(members) {}

  // Signs of life.

  void note_life(const Group& group, Time at);
  // From a keeper's report on an active task.
  void note_report(const Group& group, TaskIndex task, const AttemptReport& report);
  // The task's attempt has ended, and all that it said of its deadlines ends with it.
  void forget_task(const Group& group, TaskIndex task);
  // No silence before now counts, as after a pause.
  void restart_periods(const Group& group);

  // Deadlines. Each function that returns a Failure has asked for stacks first.

  // Make the timers agree with the state of the group, or of the task.
  void arm(const Group& group);
  void arm(const Group& group, TaskIndex task);
  std::optional<Failure> on_timeout(const Group& group, std::optional<TaskIndex> task, Time at);
  std::optional<Failure> on_never_ready(const Group& group, TaskIndex task, Time at);
  // The tests of the task's `live` have failed, for this reason.
  Failure on_no_answer(const Group& group, TaskIndex task, const std::string& reason);
  // The deadline of the group's `stall` or of a task's heartbeat has come, for all that the core
  // knows. The keepers may know of later signs, and are asked.
  void on_silence(const Group& group, std::optional<TaskIndex> task, Time due);
  std::optional<Failure> on_polled(const Polled& polled);
  // For a group that has been silent for its `stall`, on all of its nodes.
  std::optional<Failure> on_group_stall(const Group& group);

  // Members' stall guards.

  void watch_guards(const WatchGuards& request);
  void forget_guards(const Group& group, MemberId member);
  void on_guards_due(const Group& group, MemberId member, Time due);
  std::optional<Failure> on_guards_read(const GuardsRead& read);

  // Stacks. One taking runs at a time for each group, and serves all requests made before it began.

  Answer take_stacks(const TakeStacks& request);
  void request_stacks(const Group& group, StackRequest request);
  // Starts a taking for the requests that wait. Has findings at once if there is nothing to take.
  std::optional<Findings> serve_requests(const Group& group);
  std::optional<Findings> on_stacks_report(const Group& group, const AttemptReport& report);
  std::optional<Findings> on_stacks_overdue(const Group& group);
  // Kills the taking of a group that is about to be forgotten.
  void call_off(const Group& group);
  // For a new daemon: a taking that the last one started, and died before it could store.
  void adopt_taking(const Group& group, std::uint32_t attempt);
  void restore(const Group& group, bool rebooted);

 private:
  void credit_delay(const Group& group, Time due);
  Failure accuse(const Group& group, std::optional<TaskIndex> task, Cause cause,
                 StackRequest request);
  std::optional<Failure> stall(const Group& group, std::optional<TaskIndex> task,
                               const std::string& message, Duration period,
                               bool only_warns = false);
  std::optional<Failure> miss_heartbeat(const Group& group, TaskIndex task);
  JobRunner taking_of(const Group& group);
  Findings conclude(const Group& group, const std::string& error,
                    const std::vector<std::string>& lines);
  void keep_for_other_nodes(const Group& group, std::vector<StackSummary> summaries);

  Context& context_;
  const Groups& groups_;
  Members& members_;
};

}  // namespace tether::core

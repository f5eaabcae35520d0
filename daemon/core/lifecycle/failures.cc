#include "daemon/core/lifecycle/failures.h"

#include <fmt/format.h>

#include "common/units.h"
#include "daemon/core/lifecycle/stopping.h"
#include "daemon/core/rules/ranking.h"
#include "daemon/core/rules/restart_policy.h"

namespace tether::core {
namespace {

constexpr std::size_t kMostSharedCleanups = 3;

// If the first task to fail looks like a victim, the stop waits a while for the culprit to show
// itself. Any later failure that is no victim's ends that wait.
void begin_or_end_settling(State& state, Group& group, TaskIndex task) {
  GroupRun& run = group.run;
  const bool is_first = group.is_going();
  run.attempt.must_stop = true;
  if (!is_first) {
    if (group.attempt(task).symptom.victim == Victim::no) run.attempt.settle_until.reset();
  } else if (run.attempt.deciding_task == task && awaits_culprit(group)) {
    run.attempt.settle_until = state.now() + group.spec.settle;
    state.context.log(
        group, "group_settling",
        fmt::format("{} looks like a victim; waiting up to {} for the culprit",
                    group.task_name(task), common::format_duration(group.spec.settle)));
  }
}

// The kernel may have killed any process of a shared cgroup. That explains only a task that died of
// SIGKILL, or whose shell says so. For any other it is a hint.
void add_shared_kills(Cause& cause, SharedMemoryKills kills) {
  if (kills.count == 0) return;
  if (cause.signal == kSigKill || cause.exit_code == 128 + kSigKill) {
    cause.kind = CauseKind::oom;
    cause.evidence.push_back(std::move(cause.message));
    cause.message = "killed by the kernel for lack of memory";
    if (kills.limit > 0) {
      cause.message += "; the limit of tether's cgroup is " + common::format_size(kills.limit);
    }
  }
  cause.evidence.push_back(
      fmt::format("while it ran, the kernel killed {} {} for lack of memory in the cgroup that "
                  "tether inherited",
                  kills.count, kills.count == 1 ? "process" : "processes"));
}

Cause cause_of(const TaskAttempt& task, bool killed_for_memory, Quota quota) {
  const Exit& exit = *task.exit;
  const Symptom& symptom = task.symptom;
  Cause cause = cause_in(symptom);
  cause.exit_code = exit.code;
  cause.signal = exit.signal ? exit.signal : symptom.rank_signal;
  if (exit.signal && !symptom.fault && !symptom.out_of_memory) cause.kind = CauseKind::signal;
  if (symptom.fault) {
    cause.evidence.push_back((exit.signal ? "the task as a whole was " : "the task as a whole ") +
                             describe(exit));
  } else if (symptom.is_explicit && !exit.signal) {
    cause.evidence.push_back("it " + describe(exit));
  } else if (!symptom.message.empty() &&
             (symptom.is_explicit || symptom.host_fault || !exit.signal)) {
    cause.message = describe(exit) + ": " + symptom.message;
  } else {
    cause.message = describe(exit);
  }
  if (killed_for_memory) cause.kind = CauseKind::oom;
  if (killed_for_memory) {
    cause.evidence.push_back(std::move(cause.message));
    cause.message = "killed by the kernel for lack of memory";
    if (quota.memory > 0) cause.message += "; its limit is " + common::format_size(quota.memory);
    if (task.usage.peak_rss > 0U)
      cause.message += "; its peak was " + common::format_size(*task.usage.peak_rss);
  }
  return cause;
}

}  // namespace

void fail_task(State& state, Group& group, TaskIndex task, Cause cause, Time at) {
  TaskAttempt& attempt = group.attempt(task);
  GroupRun& run = group.run;
  cause.task = group.task_name(task);
  cause.rank = blamed_rank(group, task, cause.rank);
  const bool had_failed = std::exchange(attempt.failure, cause).has_value();
  if (!had_failed) {
    attempt.failed_at = at;
    group.tasks[task].same_failures = same_failures(group, task, at);
    attempt.restart.retried =
        attempt.restart.asked || may_restart(group, task, at) || spares_group(group, task);
  }
  state.touch(group, task);
  if (had_failed || attempt.restart.retried) return;
  if (run.attempt.first_failure.empty() || at < run.attempt.first_failure_at) {
    run.attempt.first_failure = cause.task;
    run.attempt.first_failure_at = at;
  }
  const bool is_own = !is_missed_deadline(cause);
  if (set_cause(state, group, std::move(cause), at) && is_own) run.attempt.deciding_task = task;
  if (group.spec.keep_going) return;
  begin_or_end_settling(state, group, task);
  stop_if_due(state, group);
}

void fail_group(State& state, Group& group, Cause cause, Time at) {
  set_cause(state, group, std::move(cause), at);
  group.run.attempt.must_stop = true;
  group.run.attempt.settle_until.reset();
  state.touch(group);
  stop_if_due(state, group);
}

void judge_exit(State& state, Group& group, TaskIndex task, const AttemptReport& report) {
  TaskAttempt& attempt = group.attempt(task);
  const Exit& exit = *attempt.exit;
  const TaskSpec& spec = group.spec_of(task);
  if (asks_again(spec, exit.code)) {
    // Whatever it has printed, it is no victim that the stop should wait on.
    attempt.symptom = {.last_lines = attempt.symptom.last_lines};
    fail_task(state, group, task,
              {.exit_code = exit.code, .message = describe(exit) + ", to be run again"}, exit.at);
  } else if (exit.code != 0) {
    Cause cause = cause_of(attempt, report.killed_for_memory, spec.quota);
    add_shared_kills(cause, report.shared_kills);
    fail_task(state, group, task, std::move(cause), exit.at);
  } else if (spec.is_service() && group.run.state != GroupState::stopping) {
    fail_task(state, group, task,
              {.kind = CauseKind::early_exit,
               .exit_code = 0,
               .message = "exited with code 0, but a service is to run until it is stopped"},
              exit.at);
  } else if (group.run.attempt.settle_until && left_too_early(group, task)) {
    group.run.attempt.settle_until.reset();
    stop_if_due(state, group);
  }
}

Cause cause_of(const Reported& reported) {
  const Symptom& symptom = reported.symptom;
  return {.kind = symptom.out_of_memory ? CauseKind::oom : CauseKind::reported,
          .message = symptom.message.empty() ? "it reported a failure" : symptom.message,
          .host_fault = symptom.host_fault};
}

void on_reported(State& state, Group& group, TaskIndex task, const Reported& reported) {
  TaskAttempt& attempt = group.attempt(task);
  // What goes wrong once it has been told to stop is the stop's doing.
  if (attempt.failure || (attempt.stop.told_at && *attempt.stop.told_at <= reported.at)) return;
  attempt.symptom = reported.symptom;
  attempt.symptom.printed_at = state.context.wall() - (state.now() - reported.at);
  state.context.log(group, task, "task_failed", reported.symptom.message);
  fail_task(state, group, task, cause_of(reported), reported.at);
  if (group.run.state != GroupState::stopping) stop_task(state, group, task, {});
}

void fail_cleanup(State& state, Group& group, const std::string& message) {
  state.context.log(group, "resource_failed", message);
  std::vector<std::string>& to_share = group.run.attempt.cleanup_failures;
  if (group.spec.rendezvous && to_share.size() < kMostSharedCleanups) to_share.push_back(message);
  set_fallback_cause(state, group, {.kind = CauseKind::cleanup, .message = message});
}

void stop_if_due(State& state, Group& group) {
  const GroupRun& run = group.run;
  // A culprit can show itself only in a task that is still active, here or on another node. Stacks
  // are taken of those tasks, and of members too.
  const bool is_held = (run.attempt.settle_until || group.watch->stop_holds > 0) &&
                       (!group.active.empty() || group.roster());
  const bool awaits_stacks = group.watch->stop_holds > 0 && !group.members->all.empty();
  if (run.attempt.must_stop && !is_held && !awaits_stacks) stop_group(state, group, {});
}

void Lifecycle::fail(Failure failure) {
  Group& group = state_->groups.get(failure.group);
  if (failure.task) {
    return fail_task(*state_, group, *failure.task, std::move(failure.cause), failure.at);
  }
  // The group's timeout is for all of its attempts together. A timeout that names a task is that of
  // a task on another node, and is for one attempt.
  if (failure.cause.kind == CauseKind::timeout && failure.cause.task.empty()) {
    group.run.restarts.ruled_out = true;
  }
  fail_group(*state_, group, std::move(failure.cause), failure.at);
}

void Lifecycle::on_cleaned(const Resources::Cleaned& cleaned) {
  Group& group = state_->groups.get(cleaned.group);
  if (cleaned.task) group.schedule.startable.push_front(*cleaned.task);
  if (!cleaned.failure.empty()) fail_cleanup(*state_, group, cleaned.failure);
}

}  // namespace tether::core

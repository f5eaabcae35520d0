#include "daemon/core/failures.h"

#include "common/text.h"
#include "common/units.h"
#include "daemon/core/ranking.h"
#include "daemon/core/restarts.h"
#include "daemon/core/stacks.h"
#include "daemon/core/stopping.h"

namespace tether::core {
namespace {

void begin_or_end_settling(State& state, Group& group, TaskIndex task) {
  GroupRun& run = group.run;
  const bool is_first = group.is_going();
  run.must_stop = true;
  if (!is_first) {
    if (group.tasks[task].symptom.victim == Victim::no) run.settle_until.reset();
  } else if (run.deciding_task == task && awaits_culprit(group)) {
    run.settle_until = state.now.time + group.spec.settle;
    state.log(group, "group_settling",
              group.task_name(task) + " looks like a victim; waiting up to " +
                  common::format_duration(group.spec.settle) + " for the culprit");
  }
}

Cause cause_of(const Task& task, bool killed_for_memory, Quota quota) {
  const Exit& exit = *task.exit;
  const Symptom& symptom = task.symptom;
  Cause cause{.kind = exit.signal ? CauseKind::signal : CauseKind::exit,
              .exit_code = exit.code,
              .signal = exit.signal,
              .message = describe(exit)};
  if (!symptom.place.empty()) cause.evidence.push_back("it failed at " + symptom.place);
  if (symptom.is_explicit && !exit.signal) {
    cause.evidence.push_back("it " + std::exchange(cause.message, symptom.message));
  } else if (!symptom.message.empty() && (symptom.is_explicit || !exit.signal)) {
    cause.message += ": " + symptom.message;
  }
  if (symptom.out_of_memory || killed_for_memory) cause.kind = CauseKind::oom;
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
  Task& current = group.tasks[task];
  GroupRun& run = group.run;
  cause.task = group.task_name(task);
  const bool had_failed = std::exchange(current.failure, cause).has_value();
  if (!had_failed) current.failed_at = at;
  if (!had_failed) current.retried = current.restart_asked || may_restart(group, task, at);
  state.touch(group, task);
  if (had_failed || current.retried) return;
  if (run.first_failure.empty() || at < run.first_failure_at) {
    run.first_failure = cause.task;
    run.first_failure_at = at;
  }
  const bool is_own = cause.kind != CauseKind::timeout && cause.kind != CauseKind::stall;
  if (blame(state, group, std::move(cause), at) && is_own) run.deciding_task = task;
  if (group.spec.keep_going) return;
  begin_or_end_settling(state, group, task);
  stop_if_due(state, group);
}

void fail_group(State& state, Group& group, Cause cause, Time at) {
  blame(state, group, std::move(cause), at);
  group.run.must_stop = true;
  group.run.settle_until.reset();
  state.touch(group);
  stop_if_due(state, group);
}

void judge_exit(State& state, Group& group, TaskIndex task, bool killed_for_memory) {
  const Task& current = group.tasks[task];
  const Exit& exit = *current.exit;
  const TaskSpec& spec = group.spec_of(task);
  if (exit.code != 0) {
    fail_task(state, group, task, cause_of(current, killed_for_memory, spec.quota), exit.at);
  } else if (spec.is_service() && group.run.state != GroupState::stopping) {
    fail_task(state, group, task,
              {.kind = CauseKind::early_exit,
               .exit_code = 0,
               .message = "exited with code 0, but a service is to run until it is stopped"},
              exit.at);
  } else if (group.run.settle_until && left_too_early(group, task)) {
    group.run.settle_until.reset();
    stop_if_due(state, group);
  }
}

Cause cause_of(const Reported& reported) {
  const Symptom& symptom = reported.symptom;
  return {.kind = symptom.out_of_memory ? CauseKind::oom : CauseKind::reported,
          .message = symptom.message.empty() ? "it reported a failure" : symptom.message};
}

void on_reported(State& state, Group& group, TaskIndex task, const Reported& reported) {
  Task& current = group.tasks[task];
  // What goes wrong once it has been told to stop is the stop's doing.
  if (current.failure || (current.told_at && *current.told_at <= reported.at)) return;
  current.symptom = reported.symptom;
  current.symptom.printed_at = state.now.wall - (state.now.time - reported.at);
  state.log(group, task, "task_failed", reported.symptom.message);
  fail_task(state, group, task, cause_of(reported), reported.at);
  if (group.run.state != GroupState::stopping) stop_task(state, group, task, {});
}

void on_settled(State& state, Group& group) {
  group.run.settle_until.reset();
  state.touch(group);
  if (!group.run.deciding_task) return;
  // Suspects may be on other nodes.
  if (group.spec.rendezvous
          ? !may_wait_for_peer(group.tasks[*group.run.deciding_task].symptom.victim)
          : stuck_suspects(group).empty()) {
    return;
  }
  raise_alarm(state, group,
              {.kind = Alarm::Kind::settled,
               .reason = "still running " + common::format_duration(group.spec.settle) + " after " +
                         group.run.first_failure + " failed as a victim"});
}

void stop_if_due(State& state, Group& group) {
  const GroupRun& run = group.run;
  const bool is_held =
      (run.settle_until || group.stop_holds > 0) && (!group.active.empty() || run.roster);
  const bool awaits_stacks = group.stop_holds > 0 && !group.members.empty();
  if (run.must_stop && !is_held && !awaits_stacks) stop_group(state, group, {});
}

}  // namespace tether::core

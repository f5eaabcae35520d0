#include "daemon/core/lifecycle/stopping.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "daemon/core/rules/ranking.h"
#include "daemon/core/rules/restart_policy.h"

namespace tether::core {
namespace {

constexpr const char* kForRestart = "for a restart, on request";

void skip_pending(State& state, Group& group) {
  group.schedule.startable.clear();
  for (TaskIndex task = 0; task < group.tasks.size() && group.run.counts.pending > 0; ++task) {
    const Task& waiting = std::as_const(group).tasks[task];
    if (waiting.state != TaskState::pending) continue;
    if (waiting.attempt.gone || waiting.attempt.restart.at) {
      call_off(state, group, task, "it is not restarted");
    } else {
      group.skip(task);
    }
  }
}

// Stops these stages. Where one has no task left, the stages that waited only for it follow.
void stop_stages(State& state, Group& group, std::vector<std::size_t> due) {
  std::vector<Stage>& stages = group.schedule.stages;
  while (!due.empty()) {
    const std::size_t index = due.back();
    due.pop_back();
    for (const TaskIndex task : group.active_among(group.tasks_of(index))) {
      stop_task(state, group, task, group.run.attempt.stop_deadline);
    }
    if (stages[index].active > 0) continue;
    for (const std::size_t needed : stages[index].needs) {
      if (--*stages[needed].dependents_left == 0) due.push_back(needed);
    }
  }
}

}  // namespace

bool set_cause(State& state, Group& group, Cause cause, Time at) {
  GroupAttempt& attempt = group.run.attempt;
  if (attempt.decided_at && *attempt.decided_at <= at) return false;
  attempt.cause = std::move(cause);
  attempt.decided_at = at;
  attempt.deciding_task.reset();
  state.touch(group);
  return true;
}

void set_fallback_cause(State& state, Group& group, Cause cause) {
  const std::optional<TaskSet> named = group.find_tasks(cause.task);
  if (named && group.spec_of(named->first()).is_extra && cause.kind != CauseKind::cleanup) return;
  std::optional<Cause>& known = group.run.attempt.cause;
  if (!known) {
    known = std::move(cause);
  } else if (cause.kind == CauseKind::cleanup && known->evidence.size() < kMostEvidence) {
    known->evidence.push_back(std::string{kAfterwards} + describe(cause));
  }
  state.touch(group);
}

void interrupt_group(State& state, Group& group, const std::string& reason, StopDeadline deadline) {
  GroupRun& run = group.run;
  if (has_ended(run.state)) return;
  // A stop that was only for a restart has decided nothing.
  if (std::exchange(run.attempt.restart_asked, false)) run.attempt.decided_at.reset();
  if (!group.roster() && run.attempt.cause && asks_again(group, *run.attempt.cause) &&
      will_restart(group)) {
    run.attempt.decided_at.reset();
  }
  // A group that is stopping because its work is done, or has failed, keeps that outcome.
  if (run.state < GroupState::stopping || !run.attempt.decided_at) {
    set_cause(state, group, {.kind = CauseKind::interrupt, .message = reason}, state.now());
  }
  if (group.roster() && run.attempt.interruption.empty()) run.attempt.interruption = reason;
  if (!std::exchange(run.restarts.ruled_out, true)) state.touch(group);
  stop_group(state, group, deadline);
}

void interrupt_task(State& state, Group& group, TaskIndex task, const std::string& reason,
                    StopDeadline deadline) {
  const TaskState before = group.tasks[task].state;
  TaskAttempt::Restart& restart = group.attempt(task).restart;
  if (before == TaskState::succeeded && group.spec_of(task).is_watched() && group.is_going()) {
    restart.interrupted = true;  // No change runs it again.
    state.touch(group, task);
  }
  if (has_ended(before)) return;
  const bool cuts_short =
      before != TaskState::stopping || restart.retried || std::exchange(restart.asked, false);
  if (cuts_short && group.spec_of(task).kind == TaskKind::job && !group.tasks[task].is_removed) {
    set_fallback_cause(
        state, group,
        {.kind = CauseKind::interrupt, .task = group.task_name(task), .message = reason});
  }
  restart.interrupted = true;
  state.touch(group, task);
  if (before == TaskState::pending) return call_off(state, group, task, reason);
  stop_task(state, group, task, deadline);
}

void stop_group(State& state, Group& group, StopDeadline deadline) {
  GroupRun& run = group.run;
  GroupAttempt& attempt = run.attempt;
  if (has_ended(run.state)) return;
  if (run.state == GroupState::stopping && !deadline.grace && !deadline.kill_by) return;
  attempt.stop_deadline = {least(attempt.stop_deadline.grace, deadline.grace),
                           least(attempt.stop_deadline.kill_by, deadline.kill_by)};
  state.touch(group);
  if (run.state != GroupState::stopping) {
    if (run.state == GroupState::queued) state.admission.withdraw(group);
    attempt.settle_until.reset();
    if (attempt.deciding_task && !group.spec.rendezvous) attempt.cause = rank_failures(group);
    state.set_state(group, GroupState::stopping);
    if (attempt.cause || !group.active.empty()) {
      const std::string otherwise = attempt.restart_asked ? kForRestart : "";
      state.context.log(group, "group_stopping",
                        attempt.cause ? describe(*attempt.cause) : otherwise);
    }
    skip_pending(state, group);
  }
  stop_outsiders(state, group);
  stop_in_order(state, group);
}

void wind_down(State& state, Group& group, Time at) {
  group.run.attempt.decided_at = least(group.run.attempt.decided_at, {at});
  stop_group(state, group, {});
}

void stop_in_order(State& state, Group& group) {
  std::vector<std::size_t> due;
  for (std::size_t index = group.schedule.stages.size(); index-- > 0;) {
    Stage& stage = group.schedule.stages[index];
    stage.dependents_left = stage.needed_by.size();
    if (stage.needed_by.empty()) due.push_back(index);
  }
  stop_stages(state, group, std::move(due));
  const StopDeadline& deadline = group.run.attempt.stop_deadline;
  const bool is_forced = deadline.kill_by && *deadline.kill_by <= state.now();
  for (const TaskIndex task : group.active) {
    if (is_forced || group.attempt(task).stop.kill_at) stop_task(state, group, task, deadline);
  }
}

void stop_next(State& state, Group& group, TaskIndex ended) {
  const std::size_t index = group.spec_index(ended);
  const Stage& stage = group.schedule.stages[index];
  if (stage.dependents_left == 0U && stage.active == 0) stop_stages(state, group, {index});
}

void stop_task(State& state, Group& group, TaskIndex task, StopDeadline deadline) {
  TaskAttempt& attempt = group.attempt(task);
  TaskAttempt::Stopping& stop = attempt.stop;
  const Time now = state.now();
  const Time by_grace = now + deadline.grace.value_or(stop_rules(group, task).grace);
  // A task that is stopped last may get its order late. Its time to die must not be over by then.
  const Time wanted = std::max(now, *least({by_grace}, deadline.kill_by));
  const Time kill_at = *least({wanted}, stop.kill_at);
  if (kill_at == stop.kill_at) return;
  const bool is_first_order = !std::exchange(stop.kill_at, kill_at);
  if (is_first_order || stop.signal_at) {
    // Members get the first half of the grace to leave in, before the signal is sent.
    const Time signal_at = *least({now + (kill_at - now) / 2}, stop.signal_at);
    if (state.members.tell_to_stop(group, task, signal_at)) stop.signal_at = signal_at;
  }
  state.touch(group, task);
  if (group.tasks[task].state == TaskState::running) {
    state.set_state(group, task, TaskState::stopping);
    if (!attempt.exit && !attempt.gone) {
      stop.told_at = least(stop.told_at, {now});
      state.context.log(group, task, "task_stopping",
                        group.tasks[task].is_removed ? "it is removed"
                        : attempt.restart.asked      ? "for a restart, " + attempt.restart.reason
                                                     : "");
    }
  }
  if (!attempt.gone) state.context.emit(stop_order(group, task));
  if (!attempt.readiness.probe.overdue) state.probe_of(group, task).cut_short();
  stop_children(state, group, task);
}

void stop_outsiders(State& state, Group& group) {
  GroupAttempt& attempt = group.run.attempt;
  const Time by_grace = state.now() + attempt.stop_deadline.grace.value_or(kDefaultGrace);
  const Time until =
      *least(least({by_grace}, attempt.stop_deadline.kill_by), attempt.outsiders_until);
  if (state.members.tell_to_stop(group, std::nullopt, until)) attempt.outsiders_until = until;
}

void stop_children(State& state, Group& group, TaskIndex task) {
  const auto children = group.children.find(task);
  if (children == group.children.end()) return;
  const std::string reason =
      fmt::format("its parent, task {}/{}, is ending", number(group.id()), group.task_name(task));
  for (const GroupId child : children->second) {
    interrupt_group(state, state.groups.get(child), reason,
                    {.kill_by = group.attempt(task).stop.kill_at});
  }
}

void detach_member(State& state, Group& group, const Member& member) {
  state.resources.abandon_callbacks(group, member.id);
  state.watchdog.forget_guards(group, member.id);
  state.members.detach(member.id);
  if (!member.task || group.members->by_task.contains(member.task)) return;
  TaskAttempt& attempt = group.attempt(*member.task);
  if (!std::exchange(attempt.stop.signal_at, std::nullopt)) return;
  state.touch(group, *member.task);
  if (!attempt.gone) state.context.emit(stop_order(group, *member.task));
}

void detach_members(State& state, Group& group, std::optional<TaskIndex> task) {
  if (!state.members.tell_to_stop(group, task, state.now())) return;
  for (const MemberId id : std::set{group.members->by_task.at(task)}) {
    detach_member(state, group, state.members.get(id));
  }
}

void call_off(State& state, Group& group, TaskIndex task, const std::string& reason) {
  TaskAttempt& attempt = group.attempt(task);
  attempt.restart.at.reset();
  group.schedule.delayed.erase(task);
  state.set_state(group, task, attempt.outcome());
  state.context.log(group, task, "task_ended", reason);
}

TaskAttempt::Outgoing stop_rules(const Group& group, TaskIndex task) {
  const TaskSpec& spec = group.spec_of(task);
  return group.attempt(task).outgoing.value_or(
      TaskAttempt::Outgoing{.grace = spec.grace,
                            .stop_signal = spec.stop_signal,
                            .stop_main_only = spec.stop_main_only,
                            .stop_all_at_once = spec.stop_all_at_once});
}

Stop stop_order(const Group& group, TaskIndex task) {
  const TaskAttempt::Outgoing rules = stop_rules(group, task);
  const TaskAttempt::Stopping& stop = group.attempt(task).stop;
  return {.key = group.key_of(task),
          .signal = rules.stop_signal,
          .first_process_only = rules.stop_main_only,
          .kill_at = stop.kill_at.value_or(Time{}),
          .with_group = group.run.state == GroupState::stopping,
          .signal_at = stop.signal_at.value_or(Time{}),
          .all_at_once = rules.stop_all_at_once};
}

}  // namespace tether::core

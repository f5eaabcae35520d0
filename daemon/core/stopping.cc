#include "daemon/core/stopping.h"

#include <algorithm>

#include "daemon/core/chores.h"
#include "daemon/core/members.h"
#include "daemon/core/queues.h"
#include "daemon/core/ranking.h"

namespace tether::core {
namespace {

void skip_pending(State& state, Group& group) {
  group.startable.clear();
  for (TaskIndex task = 0; task < group.tasks.size() && group.run.counts.pending > 0; ++task) {
    if (group.tasks[task].state != TaskState::pending) continue;
    if (group.tasks[task].gone) {
      call_off(state, group, task, "it is not restarted");
      continue;
    }
    // These get no row and no event each; see assemble().
    group.tally(task, -1);
    group.tasks[task].state = TaskState::skipped;
    group.tally(task, 1);
  }
}

// Stops these stages and, for each that has no task left, those that waited only for it.
void stop_stages(State& state, Group& group, std::vector<std::size_t> due) {
  while (!due.empty()) {
    const std::size_t index = due.back();
    due.pop_back();
    const TaskRange tasks = group.tasks_of(index);
    std::for_each(group.active.lower_bound(tasks.begin), group.active.lower_bound(tasks.end),
                  [&](TaskIndex task) { stop_task(state, group, task, group.run.haste); });
    if (group.stages[index].active > 0) continue;
    for (const std::size_t needed : group.stages[index].needs) {
      if (--*group.stages[needed].dependents_left == 0) due.push_back(needed);
    }
  }
}

}  // namespace

bool blame(State& state, Group& group, Cause cause, Time at) {
  GroupRun& run = group.run;
  if (run.decided_at && *run.decided_at <= at) return false;
  run.cause = std::move(cause);
  run.decided_at = at;
  run.deciding_task.reset();
  state.touch(group);
  return true;
}

void spoil(State& state, Group& group, Cause cause) {
  if (!group.run.cause) {
    group.run.cause = std::move(cause);
  } else if (cause.kind == CauseKind::cleanup && group.run.cause->evidence.size() < 20) {
    group.run.cause->evidence.push_back(std::string{kAfterwards} + describe(cause));
  }
  state.touch(group);
}

void interrupt_group(State& state, Group& group, const std::string& reason, Haste haste) {
  GroupRun& run = group.run;
  if (has_ended(run.state)) return;
  // Once its work is over, a group is only being cleared away, and there is nothing to interrupt.
  if (std::exchange(run.restart_asked, false)) run.decided_at.reset();
  if (run.state < GroupState::stopping || !run.decided_at) {
    blame(state, group, {.kind = CauseKind::interrupt, .message = reason}, state.now.time);
  }
  if (run.roster && run.round.interruption.empty()) run.round.interruption = reason;
  if (!std::exchange(run.is_final, true)) state.touch(group);
  stop_group(state, group, haste);
}

void interrupt_task(State& state, Group& group, TaskIndex task, const std::string& reason,
                    Haste haste) {
  Task& current = group.tasks[task];
  if (has_ended(current.state)) return;
  const bool cuts_short = current.state != TaskState::stopping || current.retried ||
                          std::exchange(current.restart_asked, false);
  if (cuts_short && group.spec_of(task).kind == TaskKind::job) {
    spoil(state, group,
          {.kind = CauseKind::interrupt, .task = group.task_name(task), .message = reason});
  }
  current.interrupted = true;
  state.touch(group, task);
  if (current.state == TaskState::pending) return call_off(state, group, task, reason);
  stop_task(state, group, task, haste);
}

void stop_group(State& state, Group& group, Haste haste) {
  GroupRun& run = group.run;
  if (has_ended(run.state)) return;
  if (run.state == GroupState::stopping && !haste.grace && !haste.kill_by) return;
  run.haste = {least(run.haste.grace, haste.grace), least(run.haste.kill_by, haste.kill_by)};
  state.touch(group);
  if (run.state != GroupState::stopping) {
    if (run.state == GroupState::queued) leave_line(state, group);
    run.settle_until.reset();
    if (run.deciding_task && !group.spec.rendezvous) run.cause = rank_failures(group);
    state.set_state(group, GroupState::stopping);
    if (run.cause || !group.active.empty()) {
      state.log(group, "group_stopping", run.cause ? describe(*run.cause) : "");
    }
    skip_pending(state, group);
  }
  stop_outsiders(state, group);
  stop_in_order(state, group);
}

void wind_down(State& state, Group& group, Time at) {
  group.run.decided_at = least(group.run.decided_at, {at});
  stop_group(state, group, {});
}

void stop_in_order(State& state, Group& group) {
  std::vector<std::size_t> due;
  for (std::size_t index = group.stages.size(); index-- > 0;) {
    Stage& stage = group.stages[index];
    stage.dependents_left = stage.needed_by.size();
    if (stage.needed_by.empty()) due.push_back(index);
  }
  stop_stages(state, group, std::move(due));
  const Haste& haste = group.run.haste;
  const bool is_forced = haste.kill_by && *haste.kill_by <= state.now.time;
  for (const TaskIndex task : group.active) {
    if (is_forced || group.tasks[task].kill_at) stop_task(state, group, task, haste);
  }
}

void stop_next(State& state, Group& group, TaskIndex ended) {
  const std::size_t index = group.spec_index(ended);
  const Stage& stage = group.stages[index];
  if (stage.dependents_left == 0U && stage.active == 0) stop_stages(state, group, {index});
}

void stop_task(State& state, Group& group, TaskIndex task, Haste haste) {
  Task& current = group.tasks[task];
  const Time now = state.now.time;
  const Time by_grace = now + haste.grace.value_or(group.spec_of(task).grace);
  const Time kill_at = *least(least({by_grace}, haste.kill_by), current.kill_at);
  if (kill_at == current.kill_at) return;
  const bool is_first_word = !std::exchange(current.kill_at, kill_at);
  if (is_first_word || current.signal_at) {
    const Time signal_at = *least({now + (kill_at - now) / 2}, current.signal_at);
    if (tell_members(state, group, task, signal_at)) current.signal_at = signal_at;
  }
  state.touch(group, task);
  if (current.state == TaskState::running) {
    state.set_state(group, task, TaskState::stopping);
    if (!current.exit && !current.gone) {
      current.told_at = least(current.told_at, {now});
      state.log(group, task, "task_stopping");
    }
  }
  if (!current.gone) state.effects.emplace_back(stop_order(group, task));
  if (!current.probe.overdue) cut_short(state, group, Role::probe, task);
  stop_children(state, group, task);
}

void stop_outsiders(State& state, Group& group) {
  GroupRun& run = group.run;
  const Time by_grace = state.now.time + run.haste.grace.value_or(kDefaultGrace);
  const Time until = *least(least({by_grace}, run.haste.kill_by), run.outsiders_until);
  if (tell_members(state, group, std::nullopt, until)) run.outsiders_until = until;
}

void stop_children(State& state, Group& group, TaskIndex task) {
  const auto children = group.children.find(task);
  if (children == group.children.end()) return;
  const std::string reason = "its parent, task " + std::to_string(number(group.id())) + "/" +
                             group.task_name(task) + ", is ending";
  for (const GroupId child : children->second) {
    interrupt_group(state, *state.find(child), reason, {.kill_by = group.tasks[task].kill_at});
  }
}

void signal_now(State& state, Group& group, TaskIndex task) {
  Task& current = group.tasks[task];
  if (!std::exchange(current.signal_at, std::nullopt)) return;
  state.touch(group, task);
  if (!current.gone) state.effects.emplace_back(stop_order(group, task));
}

void call_off(State& state, Group& group, TaskIndex task, const std::string& reason) {
  Task& current = group.tasks[task];
  current.restart_at.reset();
  group.delayed.erase(task);
  state.set_state(group, task, current.outcome());
  state.log(group, task, "task_ended", reason);
}

Stop stop_order(const Group& group, TaskIndex task) {
  const TaskSpec& spec = group.spec_of(task);
  return {.key = group.attempt_of(task),
          .signal = spec.stop_signal,
          .first_process_only = spec.stop_main_only,
          .kill_at = group.tasks[task].kill_at.value_or(Time{}),
          .with_group = group.run.state == GroupState::stopping,
          .signal_at = group.tasks[task].signal_at.value_or(Time{})};
}

}  // namespace tether::core

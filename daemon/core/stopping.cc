#include "daemon/core/stopping.h"

#include <algorithm>

namespace tether::core {
namespace {

template <typename T>
std::optional<T> least(std::optional<T> a, std::optional<T> b) {
  return a && b ? std::min(a, b) : a ? a : b;
}

void skip_pending(Group& group) {
  // These get no row and no event each; see assemble().
  for (const TaskIndex task : std::exchange(group.startable, {})) {
    if (group.tasks[task].state == TaskState::pending) group.tasks[task].state = TaskState::skipped;
  }
  group.run.counts.skipped += std::exchange(group.run.counts.pending, 0);
}

std::string describe(const Cause& cause) {
  return cause.task.empty() ? cause.message : cause.task + ": " + cause.message;
}

}  // namespace

void blame(State& state, Group& group, Cause cause, Time at) {
  GroupRun& run = group.run;
  if (run.decided_at && *run.decided_at <= at) return;
  run.cause = std::move(cause);
  run.decided_at = at;
  state.touch(group);
}

void spoil(State& state, Group& group, Cause cause) {
  if (!group.run.cause) {
    group.run.cause = std::move(cause);
  } else if (cause.kind == CauseKind::cleanup && group.run.cause->evidence.size() < 20) {
    group.run.cause->evidence.push_back("afterwards: " + describe(cause));
  }
  state.touch(group);
}

void fail_task(State& state, Group& group, TaskIndex task, Cause cause, Time at) {
  cause.task = group.task_name(task);
  group.tasks[task].failure = cause;
  state.touch(group, task);
  if (group.run.first_failure.empty() || at < group.run.first_failure_at) {
    group.run.first_failure = cause.task;
    group.run.first_failure_at = at;
  }
  blame(state, group, std::move(cause), at);
  if (!group.spec.keep_going) stop_group(state, group, {});
}

void interrupt_group(State& state, Group& group, const std::string& reason, Haste haste) {
  // Once its work is over, a group is only being cleared away, and there is nothing to interrupt.
  if (group.run.state < GroupState::stopping) {
    blame(state, group, {.kind = CauseKind::interrupt, .message = reason}, state.now.time);
  }
  stop_group(state, group, haste);
}

void interrupt_task(State& state, Group& group, TaskIndex task, const std::string& reason,
                    Haste haste) {
  const TaskState was = group.tasks[task].state;
  if (was == TaskState::pending || was == TaskState::running) {
    spoil(state, group,
          {.kind = CauseKind::interrupt, .task = group.task_name(task), .message = reason});
  }
  if (was == TaskState::pending) {
    state.set_state(group, task, TaskState::skipped);
    state.log(group, task, "task_ended", reason);
  } else if (!has_ended(was)) {
    stop_task(state, group, task, haste);
  }
}

void stop_group(State& state, Group& group, Haste haste) {
  GroupRun& run = group.run;
  if (has_ended(run.state)) return;
  if (run.state == GroupState::stopping && !haste.grace && !haste.kill_by) return;
  run.haste = {least(run.haste.grace, haste.grace), least(run.haste.kill_by, haste.kill_by)};
  state.touch(group);
  if (run.state != GroupState::stopping) {
    skip_pending(group);
    state.set_state(group, GroupState::stopping);
    state.log(group, "group_stopping", run.cause ? describe(*run.cause) : "");
  }
  for (const TaskIndex task : group.active) stop_task(state, group, task, run.haste);
}

void stop_task(State& state, Group& group, TaskIndex task, Haste haste) {
  Task& current = group.tasks[task];
  const Time by_grace = state.now.time + haste.grace.value_or(group.spec_of(task).grace);
  const std::optional<Time> kill_at = least(least({by_grace}, haste.kill_by), current.kill_at);
  if (kill_at == current.kill_at) return;
  current.kill_at = kill_at;
  state.touch(group, task);
  if (current.state == TaskState::running) {
    state.set_state(group, task, TaskState::stopping);
    if (!current.exit && !current.gone) {
      current.told_at = least(current.told_at, {state.now.time});
      state.log(group, task, "task_stopping");
    }
  }
  if (!current.gone) state.effects.emplace_back(stop_order(group, task));
  stop_children(state, group, task);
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

Stop stop_order(const Group& group, TaskIndex task) {
  return {.key = group.attempt_of(task),
          .signal = group.spec_of(task).stop_signal,
          .kill_at = group.tasks[task].kill_at.value_or(Time{}),
          .with_group = group.run.state == GroupState::stopping};
}

}  // namespace tether::core

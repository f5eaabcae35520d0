#include "daemon/core/progress.h"

#include "common/units.h"
#include "daemon/core/cleanup.h"
#include "daemon/core/stopping.h"
#include "daemon/core/tasks.h"

namespace tether::core {
namespace {

void start_group(State& state, Group& group) {
  group.run.started_at = state.now.wall;
  if (group.spec.timeout) group.run.deadline = state.now.time + *group.spec.timeout;
  state.set_state(group, GroupState::running);
  state.log(group, "group_started");
}

bool has_ports(State& state, Group& group) {
  const std::size_t missing = group.port_of.size() - group.run.ports.size();
  if (missing > 0 && !std::exchange(group.awaiting_ports, true)) {
    state.effects.emplace_back(AllocatePorts{group.id(), missing});
  }
  return missing == 0;
}

GroupState outcome_of(const GroupRun& run) {
  if (!run.cause) return GroupState::succeeded;
  const CauseKind kind = run.cause->kind;
  return kind == CauseKind::interrupt || kind == CauseKind::dependency ? GroupState::interrupted
                                                                       : GroupState::failed;
}

void leave_parent(State& state, const Group& group) {
  Group* parent = group.run.parent ? state.find(group.run.parent->group) : nullptr;
  if (parent == nullptr) return;
  const TaskIndex task = group.run.parent->task;
  parent->children[task].erase(group.id());
  if (parent->children[task].empty()) parent->children.erase(task);
  finish_task(state, *parent, task);
}

// For a group whose tasks have all ended.
void close_group(State& state, Group& group) {
  GroupRun& run = group.run;
  if (run.state != GroupState::stopping) state.set_state(group, GroupState::stopping);
  if (!release_resources(state, group)) return;
  if (!run.outcome) {
    run.outcome = outcome_of(run);
    run.ended_at = state.now.wall;
    state.touch(group);
  }
  if (!write_report(state, group)) return;
  run.outcome = outcome_of(run);
  state.set_state(group, outcome_of(run));
  state.log(group, "group_ended",
            !run.cause
                ? ""
                : (run.cause->task.empty() ? "" : run.cause->task + ": ") + run.cause->message);
  leave_parent(state, group);
}

void advance(State& state, Group& group) {
  if (has_ended(group.run.state)) return;
  if (!state.recovering) {
    if (group.run.state == GroupState::queued) start_group(state, group);
    if (group.run.state == GroupState::running && has_ports(state, group)) {
      start_tasks(state, group);
    }
  }
  if (group.run.counts.pending + group.run.counts.running == 0) close_group(state, group);
}

void on_group_timeout(State& state, Group& group, Time at) {
  const Duration timeout = group.spec.timeout.value_or(Duration{});
  blame(state, group,
        {.kind = CauseKind::timeout,
         .message = "timed out after " + common::format_duration(timeout)},
        at);
  stop_group(state, group, {});
}

void fire(State& state, const Timers::Due& due) {
  Group& group = *state.find(due.key.group);
  const auto task = static_cast<TaskIndex>(due.key.index);
  switch (due.key.kind) {
    case TimerKind::group_timeout:
      return on_group_timeout(state, group, due.at);
    case TimerKind::task_timeout:
      return on_task_timeout(state, group, task, due.at);
    case TimerKind::unkillable:
      return on_unkillable(state, group, task);
    case TimerKind::cleanup:
    case TimerKind::report:
      return on_chore_overdue(state, group, due.key);
  }
}

}  // namespace

void advance_groups(State& state) {
  while (!state.to_advance.empty()) {
    const GroupId id = state.to_advance.extract(state.to_advance.begin()).value();
    advance(state, *state.find(id));
  }
}

void on_report(State& state, const AttemptReport& report) {
  Group* group = state.find(report.key.group);
  if (group == nullptr) return;
  if (report.key.role == Role::task) {
    on_task_report(state, *group, report);
  } else {
    on_chore_report(state, *group, report);
  }
}

void on_ports(State& state, const PortsAllocated& allocated) {
  Group* group = state.find(allocated.group);
  if (group == nullptr || !std::exchange(group->awaiting_ports, false)) return;
  if (group->run.state >= GroupState::stopping) return;
  state.ports.insert(allocated.ports.begin(), allocated.ports.end());
  group->run.ports.insert(group->run.ports.end(), allocated.ports.begin(), allocated.ports.end());
  state.touch(*group);
  if (allocated.error.empty()) return;
  blame(state, *group, {.kind = CauseKind::spawn, .exit_code = 126, .message = allocated.error},
        state.now.time);
  stop_group(state, *group, {});
}

void on_owner_died(State& state, GroupId id) {
  Group* group = state.find(id);
  if (group == nullptr || !group->run.owner) return;
  const int pid = group->run.owner->pid;
  interrupt_group(state, *group,
                  "the process that ran it (pid " + std::to_string(pid) + ") has died", {});
  for (const TaskIndex task : group->active) {
    state.effects.emplace_back(ReleaseOutput{group->attempt_of(task)});
  }
}

void on_submission_failed(State& state, GroupId id) {
  Group* group = state.find(id);
  if (group == nullptr) return;
  if (!has_ended(group->run.state)) {
    // None of its tasks has been launched, and these call the launches off.
    for (const TaskIndex task : group->active) state.effects.emplace_back(stop_order(*group, task));
    state.set_state(*group, GroupState::interrupted);
    leave_parent(state, *group);
  }
  state.erase(id);
  state.changes.forget(id);
}

void fire_timers(State& state, Time until) {
  while (const std::optional<Timers::Due> due = state.timers.take_due(until)) {
    fire(state, *due);
    advance_groups(state);
  }
}

}  // namespace tether::core

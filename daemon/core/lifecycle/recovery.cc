// Taking over the groups of the last daemon. See Restored and Recovered.

#include "daemon/core/lifecycle/attempts.h"
#include "daemon/core/lifecycle/liveness.h"
#include "daemon/core/lifecycle/readiness.h"
#include "daemon/core/lifecycle/stopping.h"
#include "daemon/core/rules/program.h"

namespace tether::core {
namespace {

// Asks again for all that the last daemon may or may not have done.
void find_tasks(State& state, Group& group) {
  for (const TaskIndex task : group.active) {
    const TaskAttempt& attempt = group.attempt(task);
    state.arm(group, task);
    if (attempt.gone) continue;
    const AttemptKey key = group.key_of(task);
    Launch launch{.key = key, .recovered = true};
    if (!attempt.pid && group.tasks[task].state == TaskState::running && !attempt.outgoing) {
      launch.program = task_program(state.context.settings(), group, task);
    }
    state.context.emit(std::move(launch));
    state.context.emit(SetPaused{key, group.run.state == GroupState::paused});
    if (attempt.stop.kill_at) state.context.emit(stop_order(group, task));
  }
  for (const TaskIndex task : group.schedule.delayed) state.arm(group, task);
}

void find_helper_jobs(State& state, Group& group, bool rebooted) {
  const Settings& settings = state.context.settings();
  for (const TaskIndex task : group.active) {
    if (!group.attempt(task).readiness.probe.is_running()) continue;
    if (rebooted) {
      state.probe_of(group, task).forget();
    } else if (group.attempt(task).outgoing) {
      state.probe_of(group, task).find(std::nullopt);
    } else {
      state.probe_of(group, task).find(probe_program(settings, group, task));
    }
  }
  if (!group.run.report.is_running()) return;
  if (rebooted) return state.report_of(group).start(report_program(settings, group));
  state.report_of(group).find(report_program(settings, group));
}

// For an attempt that has a record, and that the store may not know to have started.
void note_unstored_start(State& state, const AttemptKey& key) {
  Group& group = state.groups.get(key.group);
  if (key.role == Role::stacks) return state.watchdog.adopt_taking(group, key.attempt);
  if (key.index >= group.tasks.size() || group.run.state == GroupState::stopping) return;
  const auto task = static_cast<TaskIndex>(key.index);
  if (group.key_of(task) == key && !group.attempt(task).gone && !group.active.contains(task)) {
    state.set_state(group, task, TaskState::running);
  }
}

// No process of the last boot is left, and none of its pids or monotonic times means anything.
void lose_group(Lifecycle& lifecycle, State& state, Group& group) {
  GroupRun& run = group.run;
  GroupAttempt& attempt = run.attempt;
  if (attempt.decided_at) attempt.decided_at = Time::min();
  run.clock.paused_since.reset();
  const bool had_owner =
      std::exchange(run.owner, std::nullopt).has_value() || group.members->has_opener;
  for (const auto& [id, member] : std::map{group.members->all}) {
    if (state.members.get(id).lease) continue;
    state.resources.abandon_callbacks(group, id);
    lifecycle.leave(id);
  }
  if (run.state == GroupState::queued) {
    if (had_owner) interrupt_group(state, group, "the machine restarted", {});
    return;
  }
  for (const TaskIndex task : group.active) lose_task(state, group, task);
  run.restarts.ruled_out = true;
  attempt.outsiders_until.reset();
  if (std::exchange(attempt.restart_asked, false)) attempt.decided_at.reset();
  if (run.state != GroupState::stopping || !attempt.decided_at) {
    set_cause(state, group,
              {.kind = CauseKind::lost, .message = "the machine restarted while it ran"},
              state.now());
  }
  stop_group(state, group, {});
  stop_outsiders(state, group);
  for (const TaskIndex task : std::set{group.active}) finish_task(state, group, task);
}

}  // namespace

void Lifecycle::restore(Restored restored) {
  State& state = *state_;
  Snapshot& snapshot = restored.snapshot;
  const bool rebooted = snapshot.boot_id != restored.boot_id;
  state.took_over_at = state.now();
  state.next_group = snapshot.counters.group;
  state.resources.restore(snapshot.counters);
  state.admission.restore_queues(snapshot.queues);
  for (StoredGroup& stored : snapshot.live_groups) state.insert(assemble(std::move(stored)));
  for (const AttemptKey& key : restored.claimed) note_unstored_start(state, key);
  state.members.restore(std::move(snapshot.members), snapshot.counters);
  for (auto& [id, group] : state.groups.all()) {
    state.admission.enroll(group);
    if (!rebooted) find_tasks(state, group);
    state.resources.restore(group, rebooted);
    find_helper_jobs(state, group, rebooted);
    state.watchdog.restore(group, rebooted);
  }
  for (auto& [id, group] : state.groups.all()) {
    if (rebooted) lose_group(*this, state, group);
    if (group.run.state == GroupState::stopping) stop_in_order(state, group);
    state.arm(group);
  }
  if (!rebooted) return;
  // A member on another host may still hold its locks, until its lease ends.
  for (auto member = state.members.all().begin(); member != state.members.all().end();) {
    const Member& current = (member++)->second;
    if (!current.lease) leave(current.id);
  }
}

void Lifecycle::finish_recovery() {
  State& state = *state_;
  for (auto& [id, group] : state.groups.all()) {
    state.context.revisit(group);
    state.watchdog.restart_periods(group);
    if (group.run.owner) state.context.emit(WatchOwner{id, *group.run.owner});
    for (const TaskIndex task : group.active) {
      state.arm(group, task);
      review_readiness(state, group, task);
      review_liveness(state, group, task);
      // It has failed, and the last daemon was taking its stacks before stopping it.
      if (group.attempt(task).failure && group.is_going()) stop_task(state, group, task, {});
    }
  }
  for (const auto& [id, member] : state.members.all()) state.members.watch(member);
}

}  // namespace tether::core

#include "daemon/core/recovery.h"

#include <algorithm>

#include "daemon/core/chores.h"
#include "daemon/core/members.h"
#include "daemon/core/program.h"
#include "daemon/core/progress.h"
#include "daemon/core/queues.h"
#include "daemon/core/readiness.h"
#include "daemon/core/resources.h"
#include "daemon/core/stopping.h"
#include "daemon/core/tasks.h"

namespace tether::core {
namespace {

// Asks again for all that the last daemon may or may not have done.
void find_tasks(State& state, Group& group) {
  for (const TaskIndex task : group.active) {
    const Task& current = group.tasks[task];
    state.arm(group, task);
    if (current.gone) continue;
    const AttemptKey key = group.attempt_of(task);
    Launch launch{.key = key, .recovered = true};
    if (!current.pid && current.state == TaskState::running) {
      launch.program = task_program(state.settings, group, task);
    }
    state.effects.emplace_back(std::move(launch));
    state.effects.emplace_back(SetPaused{key, group.run.state == GroupState::paused});
    if (current.kill_at) state.effects.emplace_back(stop_order(group, task));
  }
  for (const TaskIndex task : group.delayed) state.arm(group, task);
}

void find_unstored_start(State& state, const AttemptKey& key) {
  Group& group = state.group(key.group);
  if (key.role == Role::stacks) {
    // Whoever wanted these has gone, so it is only to be ended.
    group.run.stacks = {.attempt = key.attempt, .deadline = state.now.time};
    return;
  }
  if (key.index >= group.tasks.size() || group.run.state == GroupState::stopping) return;
  const auto task = static_cast<TaskIndex>(key.index);
  const Task& known = group.tasks[task];
  if (group.attempt_of(task) == key && !known.gone && !is_active(known.state)) {
    state.set_state(group, task, TaskState::running);
  }
}

// A task that may not have started yet must not start once it is to stop.
void call_off_starts(State& state) {
  advance_groups(state);
  for (Effect& effect : state.effects) {
    auto* launch = std::get_if<Launch>(&effect);
    if (launch != nullptr && launch->key.role == Role::task &&
        !state.group(launch->key.group).is_going())
      launch->program.reset();
  }
}

// No process of the last boot is left, and none of its pids or monotonic times means anything.
void lose_group(State& state, Group& group) {
  GroupRun& run = group.run;
  if (run.decided_at) run.decided_at = Time::min();
  run.paused_since.reset();
  const bool had_owner = std::exchange(run.owner, std::nullopt).has_value() || group.has_opener;
  for (const auto& [id, seat] : std::map{group.members}) {
    if (!state.members.at(id).lease) leave(state, id);
  }
  if (run.state == GroupState::queued) {
    if (had_owner) interrupt_group(state, group, "the machine restarted", {});
    return;
  }
  for (const TaskIndex task : group.active) lose_task(state, group, task);
  run.is_final = true;
  run.outsiders_until.reset();
  if (std::exchange(run.restart_asked, false)) run.decided_at.reset();
  if (run.state != GroupState::stopping || !run.decided_at) {
    blame(state, group, {.kind = CauseKind::lost, .message = "the machine restarted while it ran"},
          state.now.time);
  }
  stop_group(state, group, {});
  stop_outsiders(state, group);
  for (const TaskIndex task : std::set{group.active}) finish_task(state, group, task);
}

// An attempt that is still running comes after all that have ended.
Time time_of(const AttemptReport& report, Time now) {
  if (report.reported) return std::min(report.reported->at, now);
  return report.exit ? std::min(report.exit->at, now) : now;
}

}  // namespace

void restore(State& state, Restored restored) {
  const bool rebooted = restored.snapshot.boot_id != restored.boot_id;
  state.recovering = true;
  state.took_over_at = state.now.time;
  state.counters = state.saved_counters = restored.snapshot.counters;
  state.next_fence = state.counters.fence;
  for (const auto& [name, settings] : restored.snapshot.queues) state.queues[name] = {settings};
  if (rebooted) {
    // The counters may have been raised past what the store lost, which is done only once a boot.
    state.changes.counters = state.counters;
    state.changes.boot_id = restored.boot_id;
  }
  for (StoredGroup& stored : restored.snapshot.live_groups) {
    state.insert(assemble(std::move(stored)));
  }
  for (const AttemptKey& key : restored.claimed) find_unstored_start(state, key);
  for (Member& member : restored.snapshot.members) restore_member(state, std::move(member));
  for (auto& [id, group] : state.groups) {
    group.watched_from = state.now.time;
    index_resources(state, group);
    enroll(state, group);
    if (!rebooted) find_tasks(state, group);
    find_chores(state, group, rebooted);
  }
  for (auto& [id, group] : state.groups) {
    if (rebooted) lose_group(state, group);
    if (group.run.state == GroupState::stopping) stop_in_order(state, group);
    state.arm(group);
  }
  if (!rebooted) return call_off_starts(state);
  // A member on another host may still hold its locks, until its lease ends.
  for (auto member = state.members.begin(); member != state.members.end();) {
    const Member& current = (member++)->second;
    if (!current.lease) leave(state, current.id);
  }
}

void recover(State& state, Recovered recovered) {
  const Time now = state.now.time;
  std::vector<AttemptReport>& reports = recovered.reports;
  // Starts first, because a task's deadline counts from its start.
  for (const AttemptReport& report : reports) {
    if (!report.pid) continue;
    on_report(state, {.key = report.key,
                      .pid = report.pid,
                      .started_at = report.started_at,
                      .started_wall = report.started_wall,
                      .survivors = report.survivors,
                      .keeper = report.keeper,
                      .pulse = report.pulse,
                      .notified_ready = report.notified_ready});
  }
  std::stable_sort(reports.begin(), reports.end(),
                   [&](const auto& a, const auto& b) { return time_of(a, now) < time_of(b, now); });
  for (const AttemptReport& report : reports) {
    fire_timers(state, time_of(report, now));
    on_report(state, report);
    advance_groups(state);
  }
  fire_timers(state, now);
  state.recovering = false;
  state.may_admit = true;
  for (auto& [id, group] : state.groups) {
    state.to_advance.insert(id);
    group.watched_from = now;
    if (group.run.owner) state.effects.emplace_back(WatchOwner{id, *group.run.owner});
    for (const TaskIndex task : group.active) {
      state.arm(group, task);
      review_readiness(state, group, task);
      // Its stop was waiting for stacks.
      if (group.tasks[task].failure && group.is_going()) stop_task(state, group, task, {});
    }
  }
  for (const auto& [id, member] : state.members) watch_member(state, member);
}

}  // namespace tether::core

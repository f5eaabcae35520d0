#include "daemon/core/lifecycle/state.h"

#include "daemon/core/rules/deadlines.h"

namespace tether::core {

Lifecycle::Lifecycle(Context& context, Groups& groups, Admission& admission, Members& members,
                     Resources& resources, Watchdog& watchdog)
    : state_(std::make_unique<State>(
          State{context, groups, admission, members, resources, watchdog})) {}

Lifecycle::~Lifecycle() = default;

std::size_t Lifecycle::live_groups() const { return state_->live_groups; }

bool Lifecycle::is_port_taken(int port) const { return state_->ports.contains(port); }

void Lifecycle::write_counters(Counters& counters) const { counters.group = state_->next_group; }

Group& State::insert(Group group) {
  ports.insert(group.run.ports.begin(), group.run.ports.end());
  if (Group* parent = group.run.parent ? groups.find(group.run.parent->group) : nullptr) {
    parent->children[group.run.parent->task].insert(group.id());
  }
  ++live_groups;
  weigh(group, 1);
  return groups.insert(std::move(group));
}

void State::weigh(const Group& group, int sign) {
  Load& load = loads[group.run.account];
  load.groups += sign;
  load.tasks += sign * group.tasks.size();
  load.ports += sign * group.wanted_ports();
  load.tasks_at_once += sign * group.at_once(0);
}

void State::free_stale_ports(GroupId id) {
  if (const auto stale = stale_ports.extract(id)) {
    for (const int port : stale.mapped()) ports.erase(port);
  }
}

void State::touch(Group& group, TaskIndex task) {
  context.save(group).tasks.insert(task);
  group.review_standing(task);
  arm(group, task);
}

void State::set_state(Group& group, GroupState state) {
  GroupRun& run = group.run;
  const bool was_paused = run.clock.paused_since.has_value();
  if (was_paused) run.clock.paused_for += now() - *std::exchange(run.clock.paused_since, {});
  if (state == GroupState::paused) run.clock.paused_since = now();
  if (state == GroupState::running) watchdog.restart_periods(group);
  run.state = state;
  touch(group);
  for (const TaskIndex task : group.active) {
    arm(group, task);
    if (was_paused != (state == GroupState::paused)) {
      context.emit(SetPaused{group.key_of(task), !was_paused});
    }
  }
  for (const TaskIndex task : group.schedule.delayed) arm(group, task);
  context.emit(Changed{group.id()});
  if (!has_ended(state)) return;
  --live_groups;
  weigh(group, -1);
  context.cancel_timers(group.id());
  for (const int port : run.ports) ports.erase(port);
  free_stale_ports(group.id());
  awaiting_ports.erase(group.id());
}

void State::set_state(Group& group, TaskIndex task, TaskState state) {
  group.tally(task, -1);
  group.tasks[task].state = state;
  group.tally(task, 1);
  if (!is_active(state)) watchdog.forget_task(group, task);
  touch(group, task);
  context.emit(Changed{group.id(), task});
}

void State::arm(const Group& group) {
  watchdog.arm(group);
  context.set_timer({group.id(), TimerKind::settle}, group.run.attempt.settle_until);
  context.set_timer({group.id(), TimerKind::outsiders}, group.run.attempt.outsiders_until);
}

void State::arm(const Group& group, TaskIndex task) {
  watchdog.arm(group, task);
  context.set_timer({group.id(), TimerKind::restart, task}, restart_deadline(group, task));
  const TaskAttempt& attempt = group.attempt(task);
  std::optional<Time> give_up;
  if (group.tasks[task].state == TaskState::stopping && attempt.stop.kill_at && !attempt.gone) {
    // The last daemon may have died before it gave the order, or before it heard the answer.
    give_up =
        std::max(*attempt.stop.kill_at, took_over_at) + context.settings().limits.unkillable_after;
  }
  context.set_timer({group.id(), TimerKind::unkillable, task}, give_up);
}

JobRunner State::probe_of(Group& group, TaskIndex task) {
  return {context, group, group.attempt(task).readiness.probe, Role::probe, task, std::nullopt};
}

JobRunner State::report_of(Group& group) {
  return {context,      group, group.run.report,
          Role::report, 0,     context.settings().limits.cleanup_timeout};
}

}  // namespace tether::core

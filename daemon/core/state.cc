#include "daemon/core/state.h"

#include "daemon/core/deadlines.h"

namespace tether::core {
namespace {

// So that a timer which fires late says that the daemon was held up, and nothing else.
std::optional<Time> not_past(std::optional<Time> deadline, Time now) {
  return deadline ? std::optional{std::max(*deadline, now)} : std::nullopt;
}

template <typename Key>
void erase_if_for(std::map<Key, GroupId>& index, const Key& key, GroupId id) {
  if (const auto entry = index.find(key); entry != index.end() && entry->second == id) {
    index.erase(entry);
  }
}

}  // namespace

Group* State::find(GroupId id) {
  const auto found = groups.find(id);
  return found != groups.end() ? &found->second : nullptr;
}

Group* State::find(const Target& target) {
  if (target.id) return find(*target.id);
  const auto named = by_name.find({target.account, target.name});
  return named != by_name.end() ? find(named->second) : nullptr;
}

Group& State::group(GroupId id) {
  Group* found = find(id);
  if (found == nullptr) throw Target{.id = id}.not_found();
  return *found;
}

Member& State::member(MemberId id) {
  const auto found = members.find(id);
  if (found == members.end()) throw no_member(id);
  return found->second;
}

Group& State::insert(Group group) {
  const GroupId id = group.id();
  if (!group.spec.name.empty()) by_name[{group.run.account, group.spec.name}] = id;
  if (!group.spec.request_id.empty()) by_request[group.spec.request_id] = id;
  ports.insert(group.run.ports.begin(), group.run.ports.end());
  if (Group* parent = group.run.parent ? find(group.run.parent->group) : nullptr) {
    parent->children[group.run.parent->task].insert(id);
  }
  ++live_groups;
  weigh(group, 1);
  return groups.emplace(id, std::move(group)).first->second;
}

void State::erase(GroupId id) {
  const Group& group = groups.at(id);
  erase_if_for(by_name, {group.run.account, group.spec.name}, id);
  erase_if_for(by_request, group.spec.request_id, id);
  for (const auto& [resource, unused] : group.resources) resource_groups.erase(resource);
  unsaved.erase(id);
  to_advance.erase(id);
  groups.erase(id);
}

void State::weigh(const Group& group, int sign) {
  Load& load = loads[group.run.account];
  load.groups += sign;
  load.tasks += sign * group.tasks.size();
  load.ports += sign * group.wanted_ports();
  load.tasks_at_once += sign * group.at_once(0);
}

void State::check_load(std::uint32_t account, Load more) {
  if (account == 0) return;
  const auto check = [&](std::uint64_t Load::*kind, const std::string& what,
                         const std::string& key) {
    const std::uint64_t most = settings.limits.per_user.*kind;
    if (more.*kind == 0 || loads[account].*kind + more.*kind <= most) return;
    throw Refusal{Refusal::Code::over_limit,
                  "a user may have " + std::to_string(most) + " " + what +
                      "; wait for some to end, or ask an admin to raise users." + key};
  };
  check(&Load::groups, "live groups", "live_groups");
  check(&Load::tasks, "tasks in live groups", "tasks");
  check(&Load::tasks_at_once, "tasks that could run at once", "running_tasks");
  check(&Load::members, "members", "members");
  check(&Load::ports, "ports", "ports");
}

Unsaved& State::touch(const Group& group) {
  to_advance.insert(group.id());
  return unsaved[group.id()];
}

void State::touch(Group& group, TaskIndex task) {
  touch(group).tasks.insert(task);
  group.review_standing(task);
  arm(group, task);
}

void State::touch(const Group& group, const Resource& resource) {
  touch(group).resources.insert(resource.id);
  timers.set({group.id(), TimerKind::cleanup, number(resource.id)}, resource.chore.deadline);
}

void State::set_state(Group& group, GroupState state) {
  GroupRun& run = group.run;
  const bool was_paused = run.paused_since.has_value();
  if (was_paused) run.paused_for += now.time - *std::exchange(run.paused_since, {});
  if (state == GroupState::paused) run.paused_since = now.time;
  if (state == GroupState::running) group.watched_from = now.time;
  run.state = state;
  touch(group);
  for (const TaskIndex task : group.active) {
    arm(group, task);
    if (was_paused != (state == GroupState::paused)) {
      effects.emplace_back(SetPaused{group.attempt_of(task), !was_paused});
    }
  }
  for (const TaskIndex task : group.delayed) arm(group, task);
  effects.emplace_back(Changed{group.id()});
  if (!has_ended(state)) return;
  --live_groups;
  weigh(group, -1);
  timers.cancel_all(group.id());
  for (const int port : run.ports) ports.erase(port);
  for (const int port : group.stale_ports) ports.erase(port);
}

void State::set_state(Group& group, TaskIndex task, TaskState state) {
  group.tally(task, -1);
  group.tasks[task].state = state;
  group.tally(task, 1);
  if (!is_active(state)) group.vitals.erase(task);
  touch(group, task);
  effects.emplace_back(Changed{group.id(), task});
}

void State::log(const Group& group, std::string type, std::string message) {
  changes.events.push_back({.time = now.wall,
                            .group = group.id(),
                            .type = std::move(type),
                            .state = std::string{name_of(group.run.state)},
                            .message = std::move(message),
                            .account = group.run.account});
}

void State::log(const Group& group, TaskIndex task, std::string type, std::string message) {
  log(group, std::move(type), std::move(message));
  changes.events.back().task = group.task_name(task);
  changes.events.back().state = name_of(group.tasks[task].state);
}

void State::notice(const Group& group, std::string text) {
  effects.emplace_back(Notice{group.id(), std::move(text)});
}

void State::arm(const Group& group) {
  const GroupRun& run = group.run;
  const auto set = [&](TimerKind kind, std::optional<Time> at) { timers.set({run.id, kind}, at); };
  set(TimerKind::group_timeout, timeout_deadline(group));
  set(TimerKind::stall,
      group.is_polled || recovering ? std::nullopt : not_past(stall_deadline(group), now.time));
  set(TimerKind::settle, run.settle_until);
  set(TimerKind::outsiders, run.outsiders_until);
  set(TimerKind::report, run.report.deadline);
  set(TimerKind::stacks, run.stacks.deadline);
}

void State::arm(const Group& group, TaskIndex task) {
  const Task& current = group.tasks[task];
  const auto set = [&](TimerKind kind, std::optional<Time> at) {
    timers.set({group.id(), kind, task}, at);
  };
  const auto vitals = group.vitals.find(task);
  const bool is_polled = vitals != group.vitals.end() && vitals->second.is_polled;
  set(TimerKind::task_timeout, timeout_deadline(group, task));
  set(TimerKind::heartbeat,
      is_polled || recovering ? std::nullopt : not_past(heartbeat_deadline(group, task), now.time));
  set(TimerKind::readiness,
      recovering ? std::nullopt : not_past(readiness_deadline(group, task), now.time));
  set(TimerKind::restart, restart_deadline(group, task));
  set(TimerKind::probe, current.probe.overdue ? current.probe.deadline : std::nullopt);
  std::optional<Time> give_up;
  if (current.state == TaskState::stopping && current.kill_at && !current.gone) {
    // The last daemon may have died before it gave the order, or before it heard the answer.
    give_up = std::max(*current.kill_at, took_over_at) + settings.limits.unkillable_after;
  }
  set(TimerKind::unkillable, give_up);
}

}  // namespace tether::core

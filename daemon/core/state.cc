#include "daemon/core/state.h"

namespace tether::core {
namespace {

// From the group's clock to the monotonic one, if the group's is running.
std::optional<Time> unless_paused(const GroupRun& run, std::optional<Time> deadline) {
  if (!deadline || run.state != GroupState::running) return std::nullopt;
  return *deadline + run.paused_for;
}

void erase_if_for(std::map<std::string, GroupId>& index, const std::string& key, GroupId id) {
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
  const auto named = by_name.find(target.name);
  return named != by_name.end() ? find(named->second) : nullptr;
}

Group& State::insert(Group group) {
  const GroupId id = group.id();
  if (!group.spec.name.empty()) by_name[group.spec.name] = id;
  if (!group.spec.request_id.empty()) by_request[group.spec.request_id] = id;
  ports.insert(group.run.ports.begin(), group.run.ports.end());
  if (Group* parent = group.run.parent ? find(group.run.parent->group) : nullptr) {
    parent->children[group.run.parent->task].insert(id);
  }
  ++live_groups;
  return groups.emplace(id, std::move(group)).first->second;
}

void State::erase(GroupId id) {
  const Group& group = groups.at(id);
  erase_if_for(by_name, group.spec.name, id);
  erase_if_for(by_request, group.spec.request_id, id);
  unsaved.erase(id);
  to_advance.erase(id);
  groups.erase(id);
}

Unsaved& State::touch(const Group& group) {
  to_advance.insert(group.id());
  return unsaved[group.id()];
}

void State::touch(const Group& group, TaskIndex task) {
  touch(group).tasks.insert(task);
  arm(group, task);
}

void State::touch(const Group& group, const Resource& resource) {
  touch(group).resources.insert(resource.id);
  timers.set({group.id(), TimerKind::cleanup, number(resource.id)}, resource.chore.deadline);
}

void State::set_state(Group& group, GroupState state) {
  GroupRun& run = group.run;
  if (run.paused_since) run.paused_for += now.time - *std::exchange(run.paused_since, {});
  if (state == GroupState::paused) run.paused_since = now.time;
  run.state = state;
  touch(group);
  arm(group);
  for (const TaskIndex task : group.active) arm(group, task);
  effects.emplace_back(Changed{group.id()});
  if (!has_ended(state)) return;
  --live_groups;
  timers.cancel_all(group.id());
  for (const int port : run.ports) ports.erase(port);
}

void State::set_state(Group& group, TaskIndex task, TaskState state) {
  --group.run.counts.of(std::exchange(group.tasks[task].state, state));
  ++group.run.counts.of(state);
  if (state == TaskState::running || state == TaskState::stopping) {
    group.active.insert(task);
  } else {
    group.active.erase(task);
  }
  touch(group, task);
  effects.emplace_back(Changed{group.id(), task});
}

void State::log(const Group& group, std::string type, std::string message) {
  changes.events.push_back({.time = now.wall,
                            .group = group.id(),
                            .type = std::move(type),
                            .state = std::string{name_of(group.run.state)},
                            .message = std::move(message)});
}

void State::log(const Group& group, TaskIndex task, std::string type, std::string message) {
  log(group, std::move(type), std::move(message));
  changes.events.back().task = group.task_name(task);
  changes.events.back().state = name_of(group.tasks[task].state);
}

void State::arm(const Group& group) {
  timers.set({group.id(), TimerKind::group_timeout}, unless_paused(group.run, group.run.deadline));
  timers.set({group.id(), TimerKind::report}, group.run.report.deadline);
}

void State::arm(const Group& group, TaskIndex task) {
  const Task& current = group.tasks[task];
  const bool running = current.state == TaskState::running;
  timers.set({group.id(), TimerKind::task_timeout, task},
             running ? unless_paused(group.run, current.deadline) : std::nullopt);
  std::optional<Time> give_up;
  if (current.state == TaskState::stopping && current.kill_at && !current.gone) {
    give_up = *current.kill_at + settings.limits.unkillable_after;
  }
  timers.set({group.id(), TimerKind::unkillable, task}, give_up);
}

std::string label(const Group& group) { return "group " + std::to_string(number(group.id())); }

}  // namespace tether::core

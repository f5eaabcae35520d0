// What clients ask of a group that is there.

#include <fmt/format.h>

#include <algorithm>

#include "common/signals.h"
#include "daemon/core/lifecycle/liveness.h"
#include "daemon/core/lifecycle/stopping.h"
#include "daemon/core/rules/validate.h"

namespace tether::core {
namespace {

void set_paused(State& state, Group& group, bool paused) {
  if (group.run.state != (paused ? GroupState::running : GroupState::paused)) return;
  state.set_state(group, paused ? GroupState::paused : GroupState::running);
  state.context.log(group, paused ? "group_paused" : "group_resumed");
  for (const TaskIndex task : group.active) review_liveness(state, group, task);
  for (const auto& [task, children] : group.children) {
    for (const GroupId child : children) set_paused(state, state.groups.get(child), paused);
  }
}

}  // namespace

Answer Lifecycle::interrupt(const Interrupt& request) {
  State& state = *state_;
  Group& group = state.groups.get(request.group);
  validate_text("reason", request.reason, kLongestReason);
  validate_duration("grace", request.grace);
  const TaskSet tasks = group.select(request.task);
  const StopDeadline deadline{.grace = request.grace,
                              .kill_by = request.force ? std::optional{state.now()} : std::nullopt};
  const std::string reason = request.reason.empty() ? "interrupted on request" : request.reason;
  // If a loss of power took this back, the group would start after all.
  if (group.run.state == GroupState::queued) state.context.require_sync();
  if (request.task.empty()) {
    interrupt_group(state, group, reason, deadline);
  } else {
    for (const TaskIndex task : tasks) interrupt_task(state, group, task, reason, deadline);
  }
  return {group.id()};
}

Answer Lifecycle::send_signal(const Signal& request) {
  State& state = *state_;
  Group& group = state.groups.get(request.group);
  validate_signal("signal", request.signal);
  const std::vector<TaskIndex> tasks = group.active_among(group.select(request.task));
  if (tasks.empty()) {
    throw Refusal{Refusal::Code::wrong_state,
                  fmt::format("nothing to signal: {} has no running task{}", label(group),
                              request.task.empty() ? "" : " " + request.task)};
  }
  for (const TaskIndex task : tasks) {
    state.context.emit(SendSignal{group.key_of(task), request.signal, request.all_processes});
    state.context.log(group, task, "task_signalled", common::signal_name(request.signal));
  }
  return {group.id()};
}

Answer Lifecycle::pause(const Pause& request) {
  State& state = *state_;
  Group& group = state.groups.get(request.group);
  if (group.run.state >= GroupState::stopping) {
    throw too_late(group, request.paused ? "pause" : "resume");
  }
  if (group.run.state == GroupState::queued && request.paused) {
    throw Refusal{Refusal::Code::wrong_state,
                  "cannot pause " + label(group) +
                      ": it has not started; `tether queue pause` holds a queue"};
  }
  set_paused(state, group, request.paused);
  return {group.id()};
}

void Lifecycle::shut_down() {
  State& state = *state_;
  state.is_shutting_down = true;
  for (auto& [id, group] : state.groups.all()) {
    interrupt_group(state, group, "the daemon was stopped", {});
  }
}

void Lifecycle::on_owner_died(GroupId id) {
  Group* group = state_->groups.find(id);
  if (group == nullptr || !group->run.owner) return;
  const ProcessId owner = *group->run.owner;
  interrupt_group(*state_, *group,
                  owner == kRemoteOwner
                      ? "the client that ran it from another host has gone"
                      : fmt::format("the process that ran it (pid {}) has died", owner.pid),
                  {});
  for (const TaskIndex task : group->active)
    state_->context.emit(ReleaseOutput{group->key_of(task)});
}

}  // namespace tether::core

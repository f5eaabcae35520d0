#include "daemon/core/core.h"

#include "daemon/core/progress.h"
#include "daemon/core/recovery.h"
#include "daemon/core/requests.h"
#include "daemon/core/state.h"

namespace tether::core {
namespace {

struct Dispatch {
  State& state;
  Answer& answer;

  void operator()(Submit& event) { answer = submit(state, std::move(event)); }
  void operator()(AddTask& event) { answer = add_task(state, std::move(event)); }
  void operator()(const Interrupt& event) { answer = interrupt(state, event); }
  void operator()(const Signal& event) { answer = send_signal(state, event); }
  void operator()(const Pause& event) { answer = pause(state, event); }
  void operator()(const ShutDown& /*event*/) { shut_down(state); }
  void operator()(const AttemptReport& event) { on_report(state, event); }
  void operator()(const OwnerDied& event) { on_owner_died(state, event.group); }
  void operator()(const PortsAllocated& event) { on_ports(state, event); }
  void operator()(const Tick& /*event*/) { fire_timers(state, state.now.time); }
  void operator()(const SubmissionFailed& event) { on_submission_failed(state, event.group); }
  void operator()(const Archived& event) { state.erase(event.group); }
  void operator()(Restored& event) { restore(state, std::move(event)); }
  void operator()(Recovered& event) { recover(state, std::move(event)); }
};

GroupChanges rows_of(const Group& group, const Unsaved& unsaved) {
  GroupChanges rows{.run = group.run};
  if (unsaved.spec) rows.spec = group.spec;
  for (const std::size_t i : unsaved.task_specs) rows.task_specs[i] = group.task_specs[i];
  for (const TaskIndex task : unsaved.tasks) rows.tasks[task] = group.tasks[task];
  for (const ResourceId id : unsaved.resources) rows.resources[id] = group.resources.at(id);
  return rows;
}

}  // namespace

Core::Core(Settings settings) : state_(std::make_unique<State>(State{std::move(settings)})) {}

Core::~Core() = default;

Step Core::step(Event event, Now now) {
  Step step;
  state_->now = now;
  std::visit(Dispatch{*state_, step.answer}, event);
  advance_groups(*state_);
  step.effects = std::exchange(state_->effects, {});
  return step;
}

bool Core::has_changes() const { return !state_->unsaved.empty() || !state_->changes.empty(); }

Changes Core::take_changes() {
  Changes changes = std::exchange(state_->changes, {});
  for (const auto& [id, unsaved] : std::exchange(state_->unsaved, {})) {
    changes.groups.emplace(id, rows_of(state_->groups.at(id), unsaved));
  }
  if (state_->counters != state_->saved_counters) {
    changes.counters = state_->saved_counters = state_->counters;
  }
  return changes;
}

std::optional<Time> Core::next_deadline() const {
  return state_->recovering ? std::nullopt : state_->timers.earliest();
}

const Group* Core::find(GroupId id) const { return state_->find(id); }

const Group* Core::find(const Target& target) const { return state_->find(target); }

const std::map<GroupId, Group>& Core::groups() const { return state_->groups; }

std::size_t Core::live_groups() const { return state_->live_groups; }

bool Core::is_port_taken(int port) const { return state_->ports.contains(port); }

}  // namespace tether::core

#include "daemon/core/core.h"

#include "daemon/core/locks.h"
#include "daemon/core/members.h"
#include "daemon/core/nodes.h"
#include "daemon/core/progress.h"
#include "daemon/core/queues.h"
#include "daemon/core/recovery.h"
#include "daemon/core/requests.h"
#include "daemon/core/resources.h"
#include "daemon/core/restarts.h"
#include "daemon/core/stacks.h"
#include "daemon/core/state.h"
#include "daemon/core/watchdog.h"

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
  void operator()(const Restart& event) { answer = restart(state, event); }
  void operator()(const TakeStacks& event) { answer = take_stacks(state, event); }
  void operator()(const SetQueue& event) { set_queue(state, event); }
  void operator()(Join& event) { answer = join(state, std::move(event)); }
  void operator()(const Leave& event) { leave(state, event.member); }
  void operator()(const Renew& event) { renew(state, event); }
  void operator()(const ReportFailure& event) { report_failure(state, event); }
  void operator()(const WatchGuards& event) { watch_guards(state, event); }
  void operator()(AddResource& event) { answer = add_resource(state, std::move(event)); }
  void operator()(const ReleaseResource& event) { answer = release_resource(state, event); }
  void operator()(AcquireLock& event) { acquire_lock(state, std::move(event)); }
  void operator()(const ReleaseLock& event) { release_lock(state, event.id); }
  void operator()(const Polled& event) { on_polled(state, event); }
  void operator()(const GuardsRead& event) { on_guards_read(state, event); }
  void operator()(const MemberDied& event) { on_member_died(state, event.member); }
  void operator()(Reconfigure& event) {
    state.settings.limits = event.limits;
    state.settings.gpus = std::move(event.gpus);
    state.may_admit = true;
  }
  void operator()(const ShutDown& /*event*/) { shut_down(state); }
  void operator()(const AttemptReport& event) { on_report(state, event); }
  void operator()(const OwnerDied& event) { on_owner_died(state, event.group); }
  void operator()(const PortsAllocated& event) { on_ports(state, event); }
  void operator()(Gathered& event) { on_gathered(state, std::move(event)); }
  void operator()(PeersChanged& event) { on_peers_changed(state, std::move(event)); }
  void operator()(const Decided& event) { on_decided(state, event); }
  void operator()(const Stranded& event) { on_stranded(state, event); }
  void operator()(const Tick& /*event*/) { fire_timers(state, state.now.time); }
  void operator()(const SubmissionFailed& event) { on_submission_failed(state, event.group); }
  void operator()(const Archived& event) { state.erase(event.group); }
  void operator()(Restored& event) { restore(state, std::move(event)); }
  void operator()(Recovered& event) { recover(state, std::move(event)); }
};

template <typename Key, typename Row>
std::optional<Row> row_at(const std::map<Key, Row>& rows, Key key) {
  const auto found = rows.find(key);
  return found != rows.end() ? std::optional{found->second} : std::nullopt;
}

GroupChanges rows_of(const Group& group, const Unsaved& unsaved) {
  GroupChanges rows{.run = group.run};
  if (unsaved.spec) rows.spec = group.spec;
  for (const std::size_t i : unsaved.task_specs) rows.task_specs[i] = group.task_specs[i];
  for (const TaskIndex task : unsaved.tasks) rows.tasks[task] = group.tasks[task];
  for (const ResourceId id : unsaved.resources) rows.resources[id] = row_at(group.resources, id);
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

bool Core::has_changes() const {
  return !state_->unsaved.empty() || !state_->unsaved_members.empty() || !state_->changes.empty();
}

Changes Core::take_changes() {
  Changes changes = std::exchange(state_->changes, {});
  for (const auto& [id, unsaved] : std::exchange(state_->unsaved, {})) {
    changes.groups.emplace(id, rows_of(state_->groups.at(id), unsaved));
  }
  for (const MemberId id : std::exchange(state_->unsaved_members, {})) {
    changes.members[id] = row_at(state_->members, id);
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

const Member* Core::find(MemberId id) const {
  const auto found = state_->members.find(id);
  return found != state_->members.end() ? &found->second : nullptr;
}

const Member* Core::find_member(const std::string& request_id) const {
  const auto found = state_->member_by_request.find(request_id);
  return found != state_->member_by_request.end() ? find(found->second) : nullptr;
}

std::size_t Core::members() const { return state_->members.size(); }

const Group* Core::group_of(ResourceId id) const {
  const auto found = state_->resource_groups.find(id);
  return found != state_->resource_groups.end() ? find(found->second) : nullptr;
}

const LockTable& Core::locks() const { return state_->locks; }

const std::map<std::string, Queue>& Core::queues() const { return state_->queues; }

const Settings& Core::settings() const { return state_->settings; }

}  // namespace tether::core

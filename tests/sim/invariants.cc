#include "tests/sim/invariants.h"

#include <algorithm>

#include "daemon/store/codec.h"
#include "tests/sim/describe.h"

namespace tether::sim {
namespace {

using core::GroupState;
using core::TaskState;

void check_counts(const core::Group& group) {
  core::TaskCounts counts;
  std::uint64_t stragglers = 0;
  for (core::TaskIndex task = 0; task < group.tasks.size(); ++task) {
    const TaskState state = group.tasks[task].state;
    ++(group.tasks[task].has_left() ? counts.removed : counts.of(state));
    stragglers += group.attempt(task).usage.stragglers;
    require(group.active.contains(task) == (state != TaskState::pending && !has_ended(state)),
            "counts agree", group);
  }
  core::TaskCounts claimed = group.run.counts;
  for (const core::Task& task : group.tasks) {
    require(claimed.of(task.state) == counts.of(task.state), "counts agree", group);
  }
  require(claimed.removed == counts.removed &&
              claimed.total() + claimed.removed == group.tasks.size() &&
              stragglers <= group.run.totals.stragglers,
          "counts agree", group);
}

void check_stored_copy(const core::Group& group, store::Store& store) {
  const core::Group copy = core::assemble(store.load(group.id()).value());
  const auto same = [](const auto& a, const auto& b) {
    return store::encode(a) == store::encode(b);
  };
  if (group.run.revisions.latest > 0 || group.run.is_batch) {
    require(
        same(copy.spec, group.spec) && std::ranges::equal(copy.task_specs, group.task_specs, same),
        "the store has what the core has", group);
  }
  require(same(copy.run, group.run) && std::ranges::equal(copy.tasks, group.tasks, same) &&
              std::ranges::equal(copy.resources->all, group.resources->all,
                                 [&](auto& a, auto& b) { return same(a.second, b.second); }),
          "the store has what the core has", group);
}

}  // namespace

bool Invariants::Ledger::enter(const core::GroupRun& run) {
  if (run.revisions.latest > 0) revised.insert(run.id);
  GroupState& known = groups[{run.id, run.attempt.number}];
  if (known == run.state) return false;
  if (has_ended(known) || (known == GroupState::stopping && !has_ended(run.state))) {
    throw Violation{"one outcome", "group " + describe(run.id) + " was " +
                                       std::string{name_of(known)} + " and is " +
                                       std::string{name_of(run.state)}};
  }
  known = run.state;
  return true;
}

bool Invariants::Ledger::enter(const core::AttemptKey& key, const core::Task& task) {
  const TaskState state = task.state;
  TaskState& known = tasks[key];
  if (known == state) return false;
  const bool awaits_restart = state == TaskState::pending && task.attempt.gone;
  // A task that has never started keeps its attempt when a revision gives it another chance.
  const bool is_revived = known == TaskState::skipped && revised.contains(key.group);
  if ((has_ended(known) || state < known) && !awaits_restart && !is_revived) {
    throw Violation{"one outcome", describe(key) + " was " + std::string{name_of(known)} +
                                       " and is " + std::string{name_of(state)}};
  }
  known = state;
  return true;
}

void Invariants::Ledger::enter(const core::Changes& changes) {
  for (const auto& [id, rows] : changes.groups) {
    enter(rows.run);
    for (const auto& [index, task] : rows.tasks) {
      enter({id, core::Role::task, index, task.attempt.number}, task);
    }
  }
}

bool Invariants::Ledger::has_stopped(const core::GroupRun& run) const {
  const auto found = groups.find({run.id, run.attempt.number});
  return found != groups.end() && found->second >= GroupState::stopping;
}

void Invariants::on_daemon_start() {
  // If a resume was never stored, neither was a timeout after it, and its stop has no other name.
  for (const auto& [attempt, state] : stored_.groups) {
    if (state != GroupState::paused || seen_.groups[attempt] == state) continue;
    Interrupts& known = interrupts_[attempt.first];
    if (!known.first) known.first = machine_.world.now().wall;
  }
  seen_ = stored_;
  launched_.clear();
  recovered_at_.reset();
  for (auto& [id, interrupts] : interrupts_) interrupts.of_group_by_this_daemon.reset();
  check_promises();
  revisions_.on_daemon_start();
}

void Invariants::on_power_cut() {
  stored_ = {};
  for (const core::Changes& changes : machine_.disk.commits()) stored_.enter(changes);
  std::erase_if(submitted_, [](const auto& entry) { return entry.second.attached; });
}

void Invariants::before_step(const core::Core& core, const core::Event& event) {
  const core::WallTime now = machine_.world.now().wall;
  const auto asked = [&](core::GroupId id, bool whole_group) {
    Interrupts& known = interrupts_[id];
    if (!known.first) known.first = now;
    const core::Group* group = core.find(id);
    if (whole_group && group != nullptr && group->run.state < GroupState::stopping) {
      known.of_group_by_this_daemon = now;
    }
  };
  if (const auto* interrupt = std::get_if<core::Interrupt>(&event)) {
    asked(interrupt->group, interrupt->task.empty());
  } else if (const auto* died = std::get_if<core::OwnerDied>(&event)) {
    asked(died->group, true);
  } else if (std::holds_alternative<core::ShutDown>(event)) {
    for (const auto& [id, group] : core.groups()) asked(id, true);
  } else if (const auto* ports = std::get_if<core::PortsAllocated>(&event)) {
    // No keeper knows of this failure, so after a crash the stop that it caused has no other name.
    if (!ports->error.empty()) asked(ports->group, false);
  } else if (const auto* restart = std::get_if<core::Restart>(&event)) {
    interrupts_[restart->group].is_elaborate = true;
  } else if (const auto* join = std::get_if<core::Join>(&event); join != nullptr && join->group) {
    interrupts_[*join->group].is_elaborate = true;
  } else if (const auto* submit = std::get_if<core::Submit>(&event)) {
    if (!submit->after.empty()) machine_.world.count("group after another");
  } else if (std::holds_alternative<core::Recovered>(event)) {
    recovered_at_ = now;
  }
}

void Invariants::after_step(const core::Core& core, const std::vector<core::Effect>& effects) {
  for (const core::Effect& effect : effects) {
    const auto* launch = std::get_if<core::Launch>(&effect);
    if (launch == nullptr) continue;
    const core::Group& group = *core.find(launch->key.group);
    require(launched_.insert(launch->key).second, "an attempt is launched once", group);
    if (launch->key.role != core::Role::task || !launch->program) continue;
    require(!seen_.has_stopped(group.run), "nothing starts after a stop", group);
    require(launch->recovered || group.run.state != GroupState::paused,
            "nothing starts while paused", group);
    revisions_.on_launch(group, *launch);
    if (const core::TaskSpec& spec = group.spec_of(launch->key.index); !spec.is_service()) {
      const std::uint64_t copy = group.replica_of(launch->key.index);
      require(launch->program->stdin_pipe == (spec.open_stdin && copy == spec.stdin_replica),
              "only the chosen task gets stdin", group);
    }
    if (!launch->recovered) check_start(machine_, core, group, launch->key.index);
  }
  std::size_t live = 0;
  for (const auto& [id, group] : core.groups()) {
    check_group(core, group);
    live += has_ended(group.run.state) ? 0 : 1;
  }
  if (live != core.live_groups()) throw Violation{"counts agree", "of live groups"};
}

void Invariants::check_group(const core::Core& core, const core::Group& group) {
  const bool group_changed = seen_.enter(group.run);
  std::vector<core::TaskIndex> changed;
  for (core::TaskIndex task = 0; task < group.tasks.size(); ++task) {
    if (seen_.enter(group.key_of(task), group.tasks[task])) changed.push_back(task);
  }
  if (group_changed || !changed.empty()) {
    machine_.world.trace([&] { return "  " + describe(group); });
  }
  check_counts(group);
  if (group.run.revisions.latest > 0) interrupts_[group.id()].is_elaborate = true;
  revisions_.check(group, interrupts_[group.id()]);
  for (const core::TaskIndex task : changed) {
    if (has_ended(group.tasks[task].state)) check_ended_task(machine_, core, group, task);
  }
  if (group_changed && has_ended(group.run.state)) {
    check_ended_group(machine_, group, interrupts_[group.id()]);
  }
  if (recovered_at_) check_live_group(machine_, group, *recovered_at_);
}

void Invariants::on_launch_sent(const core::Core& core, const core::Launch& launch) const {
  if (launch.key.role != core::Role::task || !launch.program) return;
  const core::Group* group = core.find(launch.key.group);
  if (group == nullptr) throw Violation{"commit, then act", describe(launch.key) + " has no group"};
  const auto stored = stored_.tasks.find(launch.key);
  require(launch.may_run_ahead || launch.recovered ||
              (stored != stored_.tasks.end() && stored->second == TaskState::running),
          "commit, then act", *group);
  require(group->tasks[launch.key.index].state == TaskState::running, "nothing starts after a stop",
          *group);
}

void Invariants::on_commit(const core::Core& core, const core::Changes& changes) {
  stored_.enter(changes);
  // To read every group back after every commit would take most of the time.
  if (core.has_changes() || !machine_.world.chance.one_in(16)) return;
  const bool core_is_ahead = std::ranges::any_of(core.groups(), [&](const auto& entry) {
    return !stored_.groups.contains({entry.first, entry.second.run.attempt.number});
  });
  if (core_is_ahead) throw Violation{"the store has what the core has", "a group is missing"};
  for (const auto& [id, group] : core.groups()) check_stored_copy(group, machine_.disk.store());
}

void Invariants::on_submitted(const core::Submit& request, core::GroupId id) {
  const std::string& request_id = request.spec.request_id;
  const auto [promise, is_new] =
      submitted_.emplace(request_id, Promise{id, request.owner.has_value()});
  if (!is_new) machine_.world.count("retried submission");
  if (promise->second.group != id) throw Violation{"a retry gets the same group", request_id};
  if (!machine_.disk.store().find({.id = id})) throw Violation{"commit, then act", request_id};
}

void Invariants::on_task_added(const core::AddTask& request) {
  machine_.world.count("added task");
  added_.emplace(request.task.request_id, request.group);
}

// Each added item is its own place in the batch.
void Invariants::on_items_added(core::GroupId id, std::uint64_t count) const {
  machine_.world.count("added items");
  const std::vector<std::string> items = machine_.disk.store().load(id).value().task_specs[0].items;
  bool is_whole = items.size() >= count;
  for (std::size_t i = 0; i < items.size(); ++i)
    is_whole = is_whole && (items[i] == "item" || items[i] == std::to_string(i));
  if (!is_whole) throw Violation{"an item is never lost, nor doubled", describe(id)};
}

void Invariants::check_promises() const {
  constexpr const char* kName = "what was acknowledged is never lost, nor doubled";
  store::Store& store = machine_.disk.store();
  for (const auto& [request_id, promise] : submitted_) {
    if (store.find_request(request_id) != promise.group) throw Violation{kName, request_id};
  }
  for (const auto& [request_id, id] : added_) {
    const std::optional<core::StoredGroup> group = store.load(id);
    if (!group ||
        std::ranges::count(group->task_specs, request_id, &core::TaskSpec::request_id) != 1) {
      throw Violation{kName, request_id};
    }
  }
}

void Invariants::check_events() const {
  const auto fail = [](const core::LoggedEvent& event, const std::string& how) {
    throw Violation{"events have no gap and no repeat",
                    event.type + " of " + describe(event.group) + "/" + event.task + " " + how};
  };
  std::uint64_t seq = 0;
  std::set<core::GroupId> live;
  std::set<core::GroupId> revised;
  std::set<std::pair<core::GroupId, std::string>> running;
  std::set<std::pair<core::GroupId, std::string>> ended;
  for (const core::LoggedEvent& event : machine_.disk.store().events({}, 0, SIZE_MAX)) {
    if (event.seq != ++seq) fail(event, "follows a gap");
    if (event.type == "group_submitted" && !live.insert(event.group).second) fail(event, "repeats");
    if (!live.contains(event.group)) fail(event, "is outside its group's life");
    if (event.type == "group_ended") live.erase(event.group);
    const std::pair task{event.group, event.task};
    if (event.type == "task_started") {
      if (!running.insert(task).second) fail(event, "repeats");
      ended.erase(task);
    } else if (event.type == "task_restarting") {
      running.erase(task);
      ended.erase(task);
    } else if (event.type == "group_revised") {
      revised.insert(event.group);
    } else if (event.type == "group_restarting") {
      std::erase_if(ended, [&](const auto& other) { return other.first == event.group; });
    } else if (event.type == "task_ended") {
      // A revision may put another task in the place of one, under the same name.
      if (!ended.insert(task).second && !revised.contains(event.group)) fail(event, "repeats");
      running.erase(task);
    }
  }
  if (!live.empty() || !running.empty()) {
    throw Violation{"events have no gap and no repeat", "a group or a task has no last event"};
  }
}

void Invariants::at_end(const core::Core& core) {
  constexpr const char* kName = "everything ends once faults stop";
  for (const auto& [id, group] : core.groups()) throw Violation{kName, describe(group)};
  for (const core::AttemptKey& key : machine_.keepers.alive()) {
    throw Violation{kName, describe(key) + " is alive"};
  }
  if (core.members() > 0 || !core.locks().entries().empty())
    throw Violation{kName, "a member or a lock is left"};
  if (core.next_deadline()) throw Violation{kName, "a timer is left"};
  if (!machine_.disk.store().snapshot().live_groups.empty()) {
    throw Violation{kName, "the store has a live group"};
  }
  std::set<std::string> requests;
  for (const core::Changes& changes : machine_.disk.commits()) {
    for (const auto& [id, rows] : changes.groups) {
      if (rows.spec && !requests.insert(rows.spec->request_id).second) {
        throw Violation{"a retry gets the same group", rows.spec->request_id};
      }
    }
  }
  check_promises();
  check_events();
}

}  // namespace tether::sim

#include "daemon/core/lifecycle/revisions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "common/text.h"
#include "daemon/core/lifecycle/restarts.h"
#include "daemon/core/lifecycle/stopping.h"
#include "daemon/core/lifecycle/submission.h"
#include "daemon/core/rules/plan.h"
#include "daemon/core/rules/validate.h"

namespace tether::core {
namespace {

using Kind = StageChange::Kind;
using StageChanges = std::vector<StageChange>;

bool makes_stage(const StageChange& change) {
  return change.kind == Kind::add || change.kind == Kind::replace;
}

// How many of the stage's tasks stay in the group.
std::uint32_t staying(const StageChange& change) {
  return change.kind == Kind::remove || change.kind == Kind::replace ? 0 : change.spec.wanted();
}

bool outdates(const Group& group, const StageChange& change, TaskIndex task) {
  return change.kind == Kind::change || group.replica_of(task) >= staying(change);
}

void check_revisable(const Group& group, const std::string& action) {
  refuse_if_shared(group, action);
  if (!group.is_going()) throw too_late(group, action);
  if (group.run.restarts.ruled_out) {
    throw Refusal{Refusal::Code::wrong_state,
                  fmt::format("cannot {} {}: one of its processes could not be killed; interrupt "
                              "the group first",
                              action, label(group))};
  }
}

void check_growth(State& state, const Group& group, const StageChanges& changes,
                  std::size_t free_ports) {
  Load more{.ports = free_ports - std::min(free_ports, group.spec.free_ports.size())};
  const Limits& limits = state.context.settings().limits;
  for (const StageChange& change : changes) {
    if (change.kind == Kind::remove) continue;
    // No `jobs` bounds how many of these run at once.
    if (change.spec.is_service() && change.spec.wanted() > limits.running_tasks_per_group) {
      throw Refusal{Refusal::Code::over_limit,
                    fmt::format("{} replicas are more than a group may run ({}), which is "
                                "limits.running_tasks_per_group in tetherd.toml",
                                change.spec.wanted(), limits.running_tasks_per_group)};
    }
    const std::uint32_t present = makes_stage(change) ? 0 : group.tasks_of(change.stage).size();
    const std::uint32_t added = std::max(change.spec.wanted(), present) - present;
    more.tasks += added;
    more.tasks_at_once +=
        change.spec.is_service() ? added : group.at_once(added) - group.at_once(0);
    if (makes_stage(change) && change.spec.replicas > 0) ++more.ports;
  }
  if (more.tasks > 0) validate_room(more.tasks, group, limits);
  validate_load(limits, group.run.account, state.loads[group.run.account], more);
}

// Marks the attempts that must go, by the specs and the order that they were started under.
void mark_outgoing(Group& group, const StageChanges& changes) {
  std::vector<std::vector<TaskIndex>> going(group.task_specs.size());
  for (const StageChange& change : changes) {
    if (change.kind == Kind::add) continue;
    for (const TaskIndex task : group.active_among(group.tasks_of(change.stage))) {
      if (outdates(group, change, task)) going[change.stage].push_back(task);
    }
  }
  std::vector<std::uint32_t> turns(going.size());
  const std::vector<std::size_t> order = dependency_order(group);
  for (auto stage = order.rbegin(); stage != order.rend(); ++stage) {
    for (const std::size_t dependent : group.schedule.stages[*stage].needed_by) {
      turns[*stage] =
          std::max(turns[*stage], turns[dependent] + (going[dependent].empty() ? 0 : 1));
    }
    for (const TaskIndex task : going[*stage]) {
      TaskAttempt::Outgoing outgoing = stop_rules(group, task);
      outgoing.turn = std::max(outgoing.turn, turns[*stage]);
      group.attempt(task).outgoing = outgoing;
    }
  }
}

// Puts the new specs in place. The states of the tasks have yet to follow.
void take_specs(State& state, Group& group, StageChanges& changes) {
  for (StageChange& change : changes) {
    if (change.kind == Kind::remove || change.kind == Kind::replace) {
      group.task_specs[change.stage].in_group.presence = Presence::removed;
    } else if (change.kind != Kind::add) {
      TaskSpec& spec = group.task_specs[change.stage];
      change.spec.in_group.places = spec.in_group.places;
      change.spec.in_group.revision = spec.in_group.revision;
      change.spec.gpu_shares = spec.gpu_shares;
      change.spec.first_gpu = spec.first_gpu;
      if (change.kind != Kind::change) change.spec.surroundings = spec.surroundings;
      if (change.kind != Kind::resize || change.spec.wanted() > spec.wanted()) {
        change.spec.in_group.revision = group.run.revisions.latest;
      }
      spec = change.spec;
      group.add_replicas(change.stage);
    }
    if (change.kind != Kind::add) state.context.save(group).task_specs.insert(change.stage);
    if (!makes_stage(change)) continue;
    change.spec.in_group = {.revision = group.run.revisions.latest};
    group.run.is_batch = group.run.is_batch || change.spec.is_batch();
    group.add_tasks(change.spec);
    state.context.save(group).task_specs.insert(group.task_specs.size() - 1);
  }
  for (Stage& stage : group.schedule.stages) stage = {};
  for (std::size_t stage = 0; stage < group.task_specs.size(); ++stage) group.link_stage(stage);
  group.index_tasks();
}

void set_removed(State& state, Group& group, TaskIndex task, bool is_removed) {
  group.tally(task, -1);
  group.tasks[task].is_removed = is_removed;
  group.tally(task, 1);
  state.touch(group, task);
}

void remove_task(State& state, Group& group, TaskIndex task) {
  TaskAttempt& attempt = group.attempt(task);
  // So no failure of it counts, whether it is past or still to come.
  attempt.restart.asked = true;
  attempt.restart.retried = attempt.failure.has_value();
  set_removed(state, group, task, true);
  if (group.tasks[task].state != TaskState::pending) return;
  if (!group.spec_of(task).is_batch()) return call_off(state, group, task, "it is removed");
  // A batch may have a million such items, so they get no event each.
  attempt.restart.at.reset();
  group.schedule.delayed.erase(task);
  state.set_state(group, task, attempt.outcome());
}

// Makes the tasks of a stage that was there before agree with its spec. Returns whether the task
// `blamed` is among those that start again or leave.
bool revise_tasks(State& state, Group& group, const StageChange& change,
                  std::optional<TaskIndex> blamed) {
  bool has_blamed = false;
  for (const TaskIndex index : group.tasks_of(change.stage)) {
    const Task& task = group.tasks[index];
    const bool is_revived = change.kind == Kind::revive && task.needs_another_try() &&
                            (change.spec.kind != TaskKind::job || task.state == TaskState::skipped);
    if (group.replica_of(index) >= staying(change)) {
      if (task.is_removed) continue;
      remove_task(state, group, index);
    } else if (task.is_removed || is_revived || change.kind == Kind::change) {
      if (!is_active(task.state)) group.attempt(index).restart.asked = false;
      set_removed(state, group, index, false);
      restart_task(state, group, index);
    } else {
      continue;
    }
    has_blamed = has_blamed || blamed == index;
  }
  return has_blamed;
}

std::string summary_of(const std::vector<PlannedChange>& plan) {
  constexpr std::array kVerbs{"", "start", "restart", "stop", "scale", "update"};
  std::vector<std::string> parts;
  parts.reserve(plan.size());
  for (const PlannedChange& change : plan) {
    parts.push_back(fmt::format("{} {} ({})", kVerbs.at(number(change.action)),
                                change.task.empty() ? "the group" : change.task, change.reason));
  }
  return common::shorten(fmt::to_string(fmt::join(parts, ", ")), kLongestReason);
}

void carry_out(State& state, Group& group, StageChanges changes,
               const std::vector<PlannedChange>& plan) {
  const std::optional<TaskIndex> blamed = blamed_task(group);
  const std::size_t old_stages = group.task_specs.size();
  ++group.run.revisions.latest;
  state.context.log(group, "group_revised", summary_of(plan));
  state.context.notice(group, summary_of(plan));
  mark_outgoing(group, changes);
  state.weigh(group, -1);
  take_specs(state, group, changes);
  state.weigh(group, 1);
  bool has_blamed = false;
  for (const StageChange& change : changes) {
    if (change.kind == Kind::add) continue;
    has_blamed = revise_tasks(state, group, change, blamed) || has_blamed;
  }
  if (has_blamed) choose_cause_anew(group);
  for (std::size_t stage = old_stages; stage < group.task_specs.size(); ++stage) {
    state.context.log(group, group.first_tasks[stage], "task_added");
  }
  state.touch(group);
  state.context.require_sync();
  ++group.schedule.unstored_revisions;
  state.context.emit(ConfirmRevision{group.id()});
  state.context.emit(Changed{group.id()});
}

// The ports of the variables that stay keep their numbers, and so do those of replicas.
void keep_ports(State& state, Group& group, const std::vector<std::string>& names) {
  const std::vector<std::string>& before = group.spec.free_ports;
  if (names == before) return;
  std::vector<int> old_ports = std::exchange(group.run.ports, {});
  old_ports.resize(group.wanted_ports());
  for (const std::string& name : names) {
    const std::size_t place = std::ranges::find(before, name) - before.begin();
    group.run.ports.push_back(place < before.size() ? std::exchange(old_ports[place], 0) : 0);
  }
  for (auto& [stage, place] : group.port_of) {
    group.run.ports.push_back(std::exchange(old_ports[place], 0));
    place = group.run.ports.size() - 1;
  }
  for (const int port : old_ports) state.ports.erase(port);
}

// A task that is not restarted keeps what it has inherited, also for its later attempts.
void keep_surroundings(State& state, Group& group) {
  for (std::size_t stage = 0; stage < group.task_specs.size(); ++stage) {
    TaskSpec& spec = group.task_specs[stage];
    if (spec.surroundings || spec.is_removed()) continue;
    spec.surroundings = group.spec.surroundings;
    state.context.save(group).task_specs.insert(stage);
  }
}

void move_deadline(const State& state, Group& group, std::optional<Duration> timeout) {
  GroupRun& run = group.run;
  if (!run.started_at || timeout == group.spec.timeout) return;
  const Time started = run.deadline ? *run.deadline - *group.spec.timeout
                                    : state.now() - (state.context.wall() - *run.started_at);
  run.deadline = timeout ? std::optional{started + *timeout} : std::nullopt;
}

// Gives the group the settings of `draft`.
void take_settings(State& state, Group& group, Group& draft) {
  GroupSpec& spec = draft.spec;
  spec.request_id = group.spec.request_id;
  spec.hold_output = group.spec.hold_output;
  spec.join_streams = group.spec.join_streams;
  spec.keep_output = group.spec.keep_output;
  spec.account = group.spec.account;
  spec.after = group.spec.after;
  state.weigh(group, -1);
  keep_ports(state, group, spec.free_ports);
  move_deadline(state, group, spec.timeout);
  if (spec.surroundings != group.spec.surroundings) keep_surroundings(state, group);
  if (spec.stall != group.spec.stall) state.watchdog.restart_periods(group);
  const GroupSpec before = std::exchange(group.spec, std::move(spec));
  state.weigh(group, 1);
  group.run.port_names = group.spec.free_ports;
  if (group.run.started_at) state.resources.revise_declared_cleanups(group, before.cleanups);
  state.context.save(group).revised_spec = true;
}

std::vector<PlannedChange> as_shown(const StageChanges& changes) {
  std::vector<PlannedChange> plan;
  plan.reserve(changes.size());
  for (const StageChange& change : changes) plan.push_back(change.shown);
  return plan;
}

std::vector<PlannedChange> plan_of_start(const Group& draft) {
  std::vector<PlannedChange> plan;
  for (const std::size_t stage : dependency_order(draft)) {
    plan.push_back({draft.task_specs[stage].name, ChangeAction::start, "new"});
  }
  return plan;
}

}  // namespace

Answer Lifecycle::apply(Apply request) {
  State& state = *state_;
  validate_text("request_id", request.request_id, kLongestName);
  if (request.spec.name.empty()) {
    throw Refusal{Refusal::Code::invalid,
                  "name: a spec that is applied needs one, to find its group by"};
  }
  if (request.tasks.empty())
    throw Refusal{Refusal::Code::invalid, "tasks: there is no command to run"};
  Placement placement;
  Group draft = draft_group(state, std::move(request.spec), std::move(request.tasks), placement);
  const Group* named =
      state.groups.find(Target{.name = draft.spec.name, .account = draft.spec.account.id});
  if (named == nullptr || has_ended(named->run.state)) return {.plan = plan_of_start(draft)};
  Group& group = state.groups.get(named->id());
  if (const std::optional<LastApply>& last = group.spec.last_apply;
      last && !request.request_id.empty() && last->request_id == request.request_id) {
    return {.group = group.id(), .plan = last->plan};
  }
  check_revisable(group, "apply a spec to");
  if (group.run.counts.may_grow) {
    throw Refusal{Refusal::Code::wrong_state,
                  "cannot apply a spec to " + label(group) + ": it is still being given items"};
  }
  std::vector<std::string> settings = changed_settings(group, draft.spec);
  StageChanges changes = plan_tasks(group, draft, request.keep_others);
  check_growth(state, group, changes, draft.spec.free_ports.size());
  if (changes.empty() && differ(group.spec.surroundings, draft.spec.surroundings)) {
    settings.emplace_back("env");
  }
  Answer answer{.group = group.id(), .plan = as_shown(changes)};
  if (!settings.empty()) {
    answer.plan.insert(answer.plan.begin(), {"", ChangeAction::update,
                                             fmt::format("{} changed", fmt::join(settings, ", "))});
  }
  if (request.dry_run) return answer;

  if (answer.plan.empty()) draft.spec.surroundings = group.spec.surroundings;
  if (request.keep_others) {
    draft.spec.files = group.spec.files;  // The other tasks are still as those said.
  } else {
    group.run.file = draft.run.file;
    group.run.command = draft.run.command;
  }
  draft.spec.last_apply = {request.request_id, answer.plan};
  take_settings(state, group, draft);
  if (!answer.plan.empty()) carry_out(state, group, std::move(changes), answer.plan);
  return answer;
}

Answer Lifecycle::scale(const Scale& request) {
  State& state = *state_;
  Group& group = state.groups.get(request.group);
  check_revisable(group, "scale a service of");
  StageChanges changes = plan_scale(group, request.task, request.replicas);
  check_growth(state, group, changes, 0);
  Answer answer{.group = group.id(), .plan = as_shown(changes)};
  if (!changes.empty()) carry_out(state, group, std::move(changes), answer.plan);
  return answer;
}

void Lifecycle::on_revision_stored(GroupId id) {
  Group* group = state_->groups.find(id);
  if (group == nullptr) return;
  --group->schedule.unstored_revisions;
  state_->context.revisit(*group);
}

void advance_revision(State& state, Group& group) {
  GroupRun::Revisions& revisions = group.run.revisions;
  if (revisions.settled == revisions.latest || !group.is_going() || state.context.is_recovering())
    return;
  Schedule& schedule = group.schedule;
  const auto is_there = [&](TaskIndex task) {
    return group.active.contains(task) && group.attempt(task).outgoing;
  };
  auto& outgoing = schedule.outgoing;
  while (!outgoing.empty() && !is_there(outgoing.begin()->second)) outgoing.erase(outgoing.begin());
  if (outgoing.empty()) {
    revisions.settled = revisions.latest;
    group.index_tasks();  // This makes the tasks that were held back startable.
    return state.touch(group);
  }
  // A new daemon would take a stop that the store knows no reason for as an interrupt.
  if (schedule.unstored_revisions > 0) return;
  const std::uint32_t turn = outgoing.begin()->first;
  if (std::exchange(schedule.stopping_turn, turn) == turn) return;
  // The highest replicas first.
  std::for_each(std::make_reverse_iterator(outgoing.lower_bound({turn + 1, 0})), outgoing.rend(),
                [&](const auto& entry) {
                  if (is_there(entry.second)) stop_task(state, group, entry.second, {});
                });
}

}  // namespace tether::core

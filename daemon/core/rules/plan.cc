#include "daemon/core/rules/plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/parse_number.h"
#include "common/text.h"

namespace tether::core {
namespace {

using ChangeKind = StageChange::Kind;

// A task's spec, with the surroundings that it runs in.
struct SpecInPlace {
  const TaskSpec& spec;
  const Surroundings& surroundings;
};

SpecInPlace in_place(const Group& group, const TaskSpec& spec) {
  return {spec, spec.surroundings ? *spec.surroundings : group.spec.surroundings};
}

std::string variable_name(const std::string& entry) { return entry.substr(0, entry.find('=')); }

// The entries of the variables that are named, each with whether it is a template.
std::map<std::string, std::pair<std::string, bool>> values_of(const SpecInPlace& task,
                                                              const std::set<std::string>& names) {
  std::map<std::string, std::pair<std::string, bool>> values;
  const auto add = [&](const auto& entries, const std::vector<std::string>& templates) {
    const std::set<std::string> is_template{templates.begin(), templates.end()};
    for (const std::string& entry : entries) {
      const std::string name = variable_name(entry);
      if (names.contains(name)) values[name] = {entry, is_template.contains(name)};
    }
  };
  add(task.surroundings.environment, task.surroundings.templates);
  add(task.spec.env, task.spec.templates);
  return values;
}

// Those that are only inherited do not count, or each new shell would restart every task.
std::vector<std::string> changed_variables(const SpecInPlace& before, const SpecInPlace& after) {
  std::set<std::string> names;
  for (const SpecInPlace* task : {&before, &after}) {
    names.insert(task->surroundings.declared.begin(), task->surroundings.declared.end());
    for (const std::string& entry : task->spec.env) names.insert(variable_name(entry));
  }
  auto old_values = values_of(before, names);
  auto new_values = values_of(after, names);
  std::erase_if(names,
                [&](const std::string& name) { return old_values[name] == new_values[name]; });
  return {names.begin(), names.end()};
}

std::string working_folder_of(const SpecInPlace& task) {
  const std::string& cwd = task.spec.cwd;
  if (cwd.empty()) return task.surroundings.cwd;
  return cwd.starts_with('/') ? cwd : task.surroundings.cwd + "/" + cwd;
}

// `after`, with all that is compared by itself or not at all taken from `before`.
TaskSpec other_settings(TaskSpec after, const TaskSpec& before) {
  const auto take = [&](auto... fields) { ((after.*fields = before.*fields), ...); };
  take(&TaskSpec::command, &TaskSpec::replicas, &TaskSpec::items, &TaskSpec::kind, &TaskSpec::env,
       &TaskSpec::templates, &TaskSpec::cwd, &TaskSpec::surroundings, &TaskSpec::after,
       &TaskSpec::ready, &TaskSpec::live, &TaskSpec::watch, &TaskSpec::request_id,
       &TaskSpec::gpu_shares, &TaskSpec::first_gpu, &TaskSpec::in_group);
  // A terminal has the size of whoever asks, and `run -i` opens stdin without the file saying so.
  if (after.terminal && before.terminal) after.terminal = before.terminal;
  if (!after.open_stdin) take(&TaskSpec::open_stdin, &TaskSpec::stdin_replica);
  return after;
}

// What has changed, in words. Empty if nothing has that needs a restart.
std::string differences(const SpecInPlace& before, const SpecInPlace& after) {
  constexpr std::size_t kMostVariablesNamed = 4;
  const TaskSpec& was = before.spec;
  const TaskSpec& is = after.spec;
  const auto as_set = [](const auto& names) { return std::set(names.begin(), names.end()); };
  // The replicas of a job work together, so none can go on when their number changes.
  const bool can_scale = is.is_service() && is.replicas > 0 && was.replicas > 0;
  std::vector<std::string> parts;
  for (const auto& [what, differs] :
       {std::pair{"command", was.command != is.command},
        {"kind", was.kind != is.kind},
        {"replicas", was.replicas != is.replicas && !can_scale},
        {"items", was.items != is.items},
        {"cwd", working_folder_of(before) != working_folder_of(after)},
        {"after", as_set(was.after) != as_set(is.after)},
        {"ready", was.ready != is.ready},
        {"live", was.live != is.live},
        {"watch", was.watch != is.watch},
        {"settings", other_settings(is, was) != was}}) {
    if (differs) parts.emplace_back(what);
  }
  const std::vector<std::string> variables = changed_variables(before, after);
  if (variables.size() > kMostVariablesNamed) {
    parts.push_back(fmt::format("{} variables", variables.size()));
  } else {
    for (const std::string& name : variables) parts.push_back("$" + common::shorten(name, 64));
  }
  return parts.empty() ? "" : fmt::format("{} changed", fmt::join(parts, ", "));
}

// Whether the tasks of `was` can go on as those of `is`, with their names and their logs.
bool is_same_sort(const TaskSpec& was, const TaskSpec& is) {
  return was.kind == is.kind && (was.replicas > 0) == (is.replicas > 0) && !was.is_batch() &&
         !is.is_batch() && was.gpus == is.gpus;
}

// Why a task that has not changed is started all the same. Empty if it is not.
std::string reason_to_revive(const Group& live, std::size_t stage, const TaskSpec& wanted,
                             const std::set<std::string>& starting) {
  for (const TaskIndex index : live.tasks_of(stage)) {
    const Task& task = live.tasks[index];
    if (!task.needs_another_try() || live.replica_of(index) >= wanted.count()) continue;
    const bool was_skipped = task.state == TaskState::skipped;
    if (wanted.kind == TaskKind::job) {
      const auto is_starting = [&](const std::string& name) { return starting.contains(name); };
      if (!was_skipped || std::ranges::none_of(wanted.after, is_starting)) continue;
    }
    return was_skipped            ? "it was skipped"
           : task.attempt.failure ? "it had failed"
                                  : "it was stopped";
  }
  return "";
}

StageChange resizing(const Group& live, std::size_t stage, std::uint32_t replicas) {
  TaskSpec spec = live.task_specs[stage];
  PlannedChange shown{spec.name, ChangeAction::scale,
                      fmt::format("from {} to {}", spec.wanted(), replicas)};
  if (replicas > 0 && spec.replicas > 0) spec.replicas = replicas;
  spec.in_group.presence = replicas > 0 ? Presence::present : Presence::scaled_to_zero;
  return {ChangeKind::resize, stage, std::move(spec), std::move(shown)};
}

// `starting` names the tasks before it that the plan starts.
std::optional<StageChange> plan_task(const Group& live, const SpecInPlace& wanted,
                                     const std::set<std::string>& starting) {
  const TaskSpec& spec = wanted.spec;
  const PlannedChange as_new{spec.name, ChangeAction::start, "new"};
  const auto known = live.spec_by_name.find(spec.name);
  if (known == live.spec_by_name.end()) return StageChange{ChangeKind::add, 0, spec, as_new};
  const std::size_t stage = known->second;
  const TaskSpec& present = live.task_specs[stage];
  const ChangeKind kind = is_same_sort(present, spec) ? ChangeKind::change : ChangeKind::replace;
  if (present.is_removed()) return StageChange{kind, stage, spec, as_new};
  if (std::string reason = differences(in_place(live, present), wanted); !reason.empty()) {
    if (kind == ChangeKind::change && spec.is_service() && present.wanted() != spec.count()) {
      reason += fmt::format("; scaled from {} to {}", present.wanted(), spec.count());
    }
    return StageChange{kind, stage, spec, {spec.name, ChangeAction::restart, std::move(reason)}};
  }
  const bool is_resized = present.wanted() != spec.count();
  std::string reason = reason_to_revive(live, stage, spec, starting);
  if (!is_resized && reason.empty()) return std::nullopt;
  StageChange change = resizing(live, stage, spec.count());
  change.kind = ChangeKind::revive;
  if (!is_resized) change.shown = {spec.name, ChangeAction::start, std::move(reason)};
  return change;
}

// `run -i` may be feeding the task, though no file says so.
void keep_stdin(const Group& live, TaskSpec& spec) {
  const auto known = live.spec_by_name.find(spec.name);
  if (spec.open_stdin || known == live.spec_by_name.end()) return;
  spec.open_stdin = live.task_specs[known->second].open_stdin;
  spec.stdin_replica = live.task_specs[known->second].stdin_replica;
}

// A task is a job unless it says otherwise, so one may end a stack of services by oversight.
bool is_first_job(const Group& live, const TaskSpec& spec) {
  return spec.kind == TaskKind::job && !spec.is_watched() && !live.schedule.has_jobs;
}

void check_gpus(const Group& live, const StageChange& change) {
  if (change.kind == ChangeKind::remove || change.spec.gpus == 0) return;
  const bool is_new = change.kind == ChangeKind::add || change.kind == ChangeKind::replace;
  if (!is_new &&
      (change.spec.is_batch() || change.spec.wanted() <= live.task_specs[change.stage].gpu_shares))
    return;
  throw Refusal{Refusal::Code::wrong_state,
                fmt::format("tasks.{}: it would need other GPUs than {} holds for it, and a live "
                            "group cannot wait for them; interrupt the group first",
                            change.spec.name, label(live))};
}

// A task may be named as a replica of another would be. `stays` says which stages to mind.
void check_names(const Group& live, const TaskSpec& spec, const std::vector<bool>& stays) {
  const auto is_replica = [](const std::string& name, const TaskSpec& of) {
    if (!of.is_numbered() || !name.starts_with(of.name + ".")) return false;
    const auto replica = common::parse_number<std::uint64_t>(name.substr(of.name.size() + 1));
    return replica && *replica < of.wanted();
  };
  for (std::size_t stage = 0; stage < stays.size(); ++stage) {
    const TaskSpec& other = live.task_specs[stage];
    if (!stays[stage] || other.is_removed()) continue;
    if (is_replica(other.name, spec) || is_replica(spec.name, other)) {
      throw Refusal{Refusal::Code::exists, label(live) + " already has a task " +
                                               common::in_quotes(std::max(other.name, spec.name))};
    }
  }
}

}  // namespace

std::vector<std::size_t> dependency_order(const Group& group) {
  std::vector<std::size_t> unmet;
  std::vector<std::size_t> order;
  for (const Stage& stage : group.schedule.stages) {
    if (stage.needs.empty()) order.push_back(unmet.size());
    unmet.push_back(stage.needs.size());
  }
  for (std::size_t i = 0; i < order.size(); ++i) {
    for (const std::size_t dependent : group.schedule.stages[order[i]].needed_by) {
      if (--unmet[dependent] == 0) order.push_back(dependent);
    }
  }
  return order;
}

std::vector<StageChange> plan_tasks(const Group& live, const Group& draft, bool keep_others) {
  std::vector<StageChange> changes;
  std::vector<bool> stays(live.task_specs.size());
  const std::vector<std::size_t> order = dependency_order(live);
  for (auto stage = order.rbegin(); stage != order.rend(); ++stage) {
    const TaskSpec& spec = live.task_specs[*stage];
    if (spec.is_removed() || draft.spec_by_name.contains(spec.name)) continue;
    const bool was_added = !spec.request_id.empty() || spec.is_extra;
    stays[*stage] = keep_others || was_added;
    if (stays[*stage]) continue;
    changes.push_back({ChangeKind::remove, *stage, {}, {spec.name, ChangeAction::stop, "removed"}});
  }
  std::set<std::string> starting;
  for (const std::size_t stage : dependency_order(draft)) {
    std::optional<StageChange> change =
        plan_task(live, in_place(draft, draft.task_specs[stage]), starting);
    if (!change) continue;
    keep_stdin(live, change->spec);
    if (is_first_job(live, change->spec)) {
      change->shown.reason +=
          R"(; the group now ends when its jobs do, which kind = "setup" avoids)";
    }
    check_gpus(live, *change);
    check_names(live, change->spec, stays);
    starting.insert(change->spec.name);
    changes.push_back(std::move(*change));
  }
  return changes;
}

std::vector<std::string> changed_settings(const Group& live, const GroupSpec& wanted) {
  const GroupSpec& present = live.spec;
  const auto differs = [&](auto... fields) { return ((present.*fields != wanted.*fields) || ...); };
  for (const auto& [key, is_changed] : {std::pair{"queue", differs(&GroupSpec::queue)},
                                        {"priority", differs(&GroupSpec::priority)},
                                        {"rendezvous", wanted.rendezvous.has_value()}}) {
    if (!is_changed) continue;
    throw Refusal{Refusal::Code::wrong_state,
                  fmt::format("{}: it differs from that of {}, and cannot change while that is "
                              "live; interrupt the group first",
                              key, label(live))};
  }
  std::vector<std::string> keys;
  for (const auto& [key, is_changed] :
       {std::pair{"on_failure", differs(&GroupSpec::keep_going)},
        {"timeout", differs(&GroupSpec::timeout)},
        {"jobs", differs(&GroupSpec::max_parallel)},
        {"min_free_memory", differs(&GroupSpec::min_free_memory)},
        {"log_dir", differs(&GroupSpec::log_dir)},
        {"stall", differs(&GroupSpec::stall, &GroupSpec::when_stuck)},
        {"stall_floor", differs(&GroupSpec::stall_floor)},
        {"stall_match", differs(&GroupSpec::stall_match)},
        {"on_stall", differs(&GroupSpec::warn_on_stall)},
        {"settle", differs(&GroupSpec::settle)},
        {"max_restarts", differs(&GroupSpec::max_restarts)},
        {"max_same_failures", differs(&GroupSpec::max_same_failures)},
        {"free_ports", differs(&GroupSpec::free_ports)},
        {"cleanup", differs(&GroupSpec::cleanups)}}) {
    if (is_changed) keys.emplace_back(key);
  }
  return keys;
}

bool differ(const Surroundings& a, const Surroundings& b) {
  const TaskSpec none;
  return a.cwd != b.cwd || !changed_variables({none, a}, {none, b}).empty();
}

std::vector<StageChange> plan_scale(const Group& live, const std::string& task,
                                    std::uint32_t replicas) {
  if (task.empty()) {
    throw Refusal{Refusal::Code::invalid, "say which service to scale, as GROUP/TASK"};
  }
  const std::size_t stage = live.spec_index(live.select(task).first());
  const TaskSpec& spec = live.task_specs[stage];
  const auto refuse = [&](const std::string& why) {
    throw Refusal{
        Refusal::Code::wrong_state,
        fmt::format("cannot scale {} of {}: {}", common::in_quotes(task), label(live), why)};
  };
  if (spec.is_removed()) refuse("it has been removed");
  if (!spec.is_service()) refuse("it is no service");
  if (spec.name != task) refuse("it is one replica; scale " + common::in_quotes(spec.name));
  if (spec.replicas == 0) refuse("it has no replicas; give it `replicas = 1`, and apply the file");
  if (spec.wanted() == replicas) return {};
  StageChange change = resizing(live, stage, replicas);
  check_gpus(live, change);
  check_names(live, change.spec, std::vector<bool>(live.task_specs.size(), true));
  return {std::move(change)};
}

}  // namespace tether::core

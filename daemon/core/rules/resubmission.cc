#include "daemon/core/rules/resubmission.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"

namespace tether::core {
namespace {

// Services are of use only together, so with one of them all come back. If the group has no job, so
// do its setups. True if they have.
bool complete_stack(const Group& group, std::vector<bool>& wanted) {
  bool is_stack_wanted = false;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    is_stack_wanted = is_stack_wanted || (wanted[i] && group.task_specs[i].is_service());
  }
  for (std::size_t i = 0; is_stack_wanted && i < wanted.size(); ++i) {
    const TaskSpec& spec = group.task_specs[i];
    if (spec.is_removed()) continue;
    if (spec.is_service() || (!group.schedule.has_jobs && !spec.is_extra)) wanted[i] = true;
  }
  return is_stack_wanted;
}

// For each TaskSpec, whether the new group has it: those that are wanted, and the services that
// they cannot do without.
std::vector<bool> with_services(const Group& group, std::vector<bool> wanted) {
  std::vector<bool> seen = wanted;
  std::vector<std::size_t> open;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) open.push_back(i);
  }
  while (!open.empty()) {
    const std::size_t index = open.back();
    open.pop_back();
    for (const std::size_t needed : group.schedule.stages[index].needs) {
      if (seen[needed] || group.task_specs[needed].is_removed()) continue;
      seen[needed] = true;
      // A setup prepares services that are now started afresh.
      wanted[needed] = group.task_specs[needed].kind != TaskKind::job;
      open.push_back(needed);
    }
  }
  return wanted;
}

// For a task of a group that has ended.
bool is_owed(const Group& group, TaskIndex task) {
  const TaskSpec& spec = group.spec_of(task);
  if (spec.is_removed() || group.tasks[task].is_removed) return false;
  // A service that was stopped in the end did all that it could.
  return spec.is_service() ? group.attempt(task).failure.has_value()
                           : group.tasks[task].needs_another_try();
}

// Leaves the batch only these of its items, each with the number that it has now.
void keep_items(const Group& group, const std::vector<TaskIndex>& kept, TaskSpec& batch) {
  batch.items.clear();
  batch.item_numbers.clear();
  for (const TaskIndex task : kept) {
    batch.items.push_back(group.item_of(task));
    batch.item_numbers.push_back(group.item_number(task));
  }
  const bool has_gaps = batch.item_numbers.back() + 1 != kept.size();
  if (!has_gaps) batch.item_numbers.clear();
}

}  // namespace

bool has_failed_tasks(const Group& group, const std::string& task) {
  const bool is_live = !has_ended(group.run.state);
  for (const TaskIndex index : group.select(task)) {
    if (is_live ? group.tasks[index].needs_another_try() : is_owed(group, index)) return true;
  }
  return false;
}

Submit resubmission(const Group& group, const std::string& task, bool failed_only) {
  const TaskSet selected = group.select(task);
  Submit again{.spec = group.spec,
               .start_at = group.run.placement->start_at,
               .origin = group.run.origin.value_or(group.id())};
  again.spec.hold_output = false;
  again.spec.join_streams = again.spec.keep_output = false;
  std::vector<bool> wanted(group.task_specs.size());
  std::vector<std::vector<TaskIndex>> items(group.task_specs.size());
  for (const TaskIndex index : selected) {
    const TaskSpec& spec = group.spec_of(index);
    if (spec.is_removed() || (failed_only && !is_owed(group, index))) continue;
    wanted[group.spec_index(index)] = true;
    if (spec.is_batch()) items[group.spec_index(index)].push_back(index);
  }
  const bool has_stack = complete_stack(group, wanted);
  wanted = with_services(group, std::move(wanted));
  const bool is_whole = task.empty() && !failed_only;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted[i]) continue;
    TaskSpec& spec = again.tasks.emplace_back(group.task_specs[i]);
    if (!items[i].empty()) keep_items(group, items[i], spec);
    spec.open_stdin = false;
    spec.request_id.clear();
    // Without the rest, it is the new group's own work.
    if (!is_whole && !has_stack) spec.is_extra = false;
    std::erase_if(spec.after,
                  [&](const auto& name) { return !wanted[group.spec_by_name.at(name)]; });
  }
  if (again.tasks.empty()) {
    throw Refusal{
        Refusal::Code::wrong_state,
        "nothing to restart: " + label(group) +
            (group.tasks.empty() ? " had no task" : " has no such task that did not succeed")};
  }
  return again;
}

std::vector<Predecessor> predecessors_of(const GroupSpec& spec, const GroupRun& run) {
  std::vector<Predecessor> after = spec.after;
  // A group that an earlier version stored has only those that it was still waiting for.
  if (after.empty()) {
    for (const GroupId id : run.placement->awaited) after.push_back({id});
  }
  // The newest group of its own name is itself, or one that repeats it.
  for (Predecessor& other : after) {
    if (other.name == spec.name) other.name.clear();
  }
  return after;
}

void check_predecessor(const GroupRun& ended, const Predecessor& wanted, const GroupRun* newest) {
  if (newest != nullptr ? newest->state <= GroupState::succeeded : ended.started_at.has_value())
    return;
  const std::string name = wanted.name.empty() ? fmt::format("group {}", number(wanted.id))
                                               : common::in_quotes(wanted.name);
  const std::string fate = newest == nullptr                     ? "is no longer in the history"
                           : newest->state == GroupState::failed ? "failed"
                                                                 : "was interrupted";
  std::string remedy = "submit it anew, with --after and the group to wait for";
  if (newest != nullptr) {
    const std::string chain = fmt::format("`tether restart --chain {}`", number(newest->id));
    remedy = wanted.name.empty() ? "to take both, run " + chain
                                 : fmt::format("first run `tether restart {}`, or for both {}",
                                               number(newest->id), chain);
  }
  throw Refusal{Refusal::Code::wrong_state,
                fmt::format("cannot restart group {}: it comes after {}, which {}; {}",
                            number(ended.id), name, fate, remedy)};
}

}  // namespace tether::core

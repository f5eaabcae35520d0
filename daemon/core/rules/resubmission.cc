#include "daemon/core/rules/resubmission.h"

namespace tether::core {
namespace {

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

}  // namespace

Submit resubmission(const Group& group, const std::string& task, bool failed_only) {
  const TaskSet selected = group.select(task);
  Submit again{.spec = group.spec};
  again.spec.hold_output = false;
  std::vector<bool> wanted(group.task_specs.size());
  std::vector<std::vector<std::string>> items(group.task_specs.size());
  for (const TaskIndex index : selected) {
    const TaskSpec& spec = group.spec_of(index);
    if (spec.is_removed() || (failed_only && group.tasks[index].is_removed)) continue;
    // A service that was stopped in the end did all that it could.
    const bool is_owed = spec.is_service() ? group.attempt(index).failure.has_value()
                                           : group.tasks[index].needs_another_try();
    if (failed_only && !is_owed) continue;
    wanted[group.spec_index(index)] = true;
    if (spec.is_batch()) items[group.spec_index(index)].push_back(group.item_of(index));
  }
  wanted = with_services(group, std::move(wanted));
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted[i]) continue;
    TaskSpec& spec = again.tasks.emplace_back(group.task_specs[i]);
    if (!items[i].empty()) spec.items = std::move(items[i]);
    spec.open_stdin = false;
    spec.request_id.clear();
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

}  // namespace tether::core

// The members of Group that keep count of its tasks, and of what they wait for.

#include <algorithm>
#include <utility>

#include "daemon/core/group.h"

namespace tether::core {
namespace {

Standing standing_of(const Task& task, const TaskSpec& spec) {
  const bool satisfies = spec.is_service()
                             ? task.state == TaskState::running && task.ready && !task.failure
                             : task.state == TaskState::succeeded;
  if (satisfies) return Standing::satisfies;
  return has_ended(task.state) ? Standing::never_will : Standing::awaited;
}

}  // namespace

void Group::link_stage(std::size_t spec_index) {
  for (const std::string& name : task_specs[spec_index].after) {
    const std::size_t needed = spec_by_name.at(name);
    stages[spec_index].needs.push_back(needed);
    stages[needed].needed_by.push_back(spec_index);
  }
}

void Group::index_tasks() {
  for (Stage& stage : stages) stage = {std::move(stage.needs), std::move(stage.needed_by)};
  startable.clear();
  active.clear();
  delayed.clear();
  run.counts = {};
  unfinished_work = active_work = 0;
  for (TaskIndex index = 0; index < tasks.size(); ++index) {
    Task& task = tasks[index];
    task.standing = Standing::awaited;
    tally(index, 1);
    review_standing(index);
    if (task.restart_at) {
      delayed.insert(index);
    } else if (task.state == TaskState::pending) {
      startable.push_back(index);
    }
  }
}

void Group::tally(TaskIndex task, int sign) {
  const TaskState state = tasks[task].state;
  const std::size_t stage = spec_index(task);
  const bool is_work = !task_specs[stage].is_service();
  run.counts.of(state) += sign;
  if (is_work && !has_ended(state)) unfinished_work += sign;
  // Only once the new state is known: a task may be told to stop while `active` is walked.
  if (sign > 0 && !is_active(state)) active.erase(task);
  if (!is_active(state)) return;
  active.insert(task);
  stages[stage].active += sign;
  if (is_work) active_work += sign;
}

void Group::review_standing(TaskIndex task) {
  const std::size_t index = spec_index(task);
  const Standing now = standing_of(tasks[task], task_specs[index]);
  const Standing before = std::exchange(tasks[task].standing, now);
  if (now == before) return;
  Stage& stage = stages[index];
  stage.satisfying += (now == Standing::satisfies) - (before == Standing::satisfies);
  stage.hopeless += (now == Standing::never_will) - (before == Standing::never_will);
  if (stage.satisfying < task_specs[index].count() && stage.hopeless == 0) return;
  for (const std::size_t dependent : stage.needed_by) {
    const std::vector<TaskIndex> woken = std::exchange(stages[dependent].blocked, {});
    startable.insert(startable.begin(), woken.begin(), woken.end());
  }
}

std::optional<std::size_t> Group::obstacle_to(TaskIndex task) const {
  std::optional<std::size_t> obstacle;
  for (const std::size_t needed : stages[spec_index(task)].needs) {
    if (stages[needed].hopeless > 0) return needed;
    if (!obstacle && stages[needed].satisfying < task_specs[needed].count()) obstacle = needed;
  }
  return obstacle;
}

std::string Group::waiting_for(TaskIndex task) const {
  if (tasks[task].state != TaskState::pending || run.state == GroupState::queued) return "";
  if (tasks[task].restart_at) return "its restart";
  const std::optional<std::size_t> obstacle = obstacle_to(task);
  if (!obstacle) return "";
  const TaskSpec& needed = task_specs[*obstacle];
  return needed.name + (needed.is_service() ? " to be ready" : " to succeed");
}

}  // namespace tether::core

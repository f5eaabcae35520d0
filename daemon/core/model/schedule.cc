// The members of Group that keep count of its tasks, and of what they wait for.

#include <algorithm>
#include <chrono>
#include <utility>

#include "daemon/core/model/group.h"

namespace tether::core {
namespace {

Standing standing_of(const Task& task, const TaskSpec& spec) {
  if (task.is_removed || (task.attempt.outgoing && is_active(task.state))) return Standing::awaited;
  const bool satisfies = spec.is_service()
                             ? task.state == TaskState::running &&
                                   task.attempt.readiness.is_ready && !task.attempt.failure
                             : task.state == TaskState::succeeded;
  if (satisfies) return Standing::satisfies;
  return has_ended(task.state) ? Standing::never_will : Standing::awaited;
}

// Works out the limit that a `timeout_percent` sets, after one more success.
void note_run_time(Stage& stage, const TaskAttempt& attempt, double percent) {
  constexpr std::size_t kFewestTimes = 3;
  // Times that are shorter than this differ by chance more than by their work.
  constexpr Duration kLeastLimit = std::chrono::seconds{1};
  if (!attempt.exit || !attempt.started_at) return;
  stage.run_times.add(attempt.exit->wall - *attempt.started_at);
  if (stage.run_times.count() < kFewestTimes) return;
  const auto scaled = std::clamp<std::chrono::duration<double>>(
      stage.run_times.median() * (percent / 100), kLeastLimit, common::kLongestDuration);
  const Duration limit = std::chrono::round<std::chrono::milliseconds>(scaled);
  // A change moves the timer of each running task, so one of under 2% is left out.
  if (!stage.time_limit || std::chrono::abs(limit - *stage.time_limit) > limit / 50)
    stage.time_limit = limit;
}

}  // namespace

void Group::link_stage(std::size_t spec_index) {
  for (const std::string& name : task_specs[spec_index].after) {
    const std::size_t needed = spec_by_name.at(name);
    schedule.stages[spec_index].needs.push_back(needed);
    schedule.stages[needed].needed_by.push_back(spec_index);
  }
}

void Group::index_tasks() {
  for (Stage& stage : schedule.stages) stage = {std::move(stage.needs), std::move(stage.needed_by)};
  schedule.startable.clear();
  active.clear();
  schedule.delayed.clear();
  run.counts = {.may_grow = run.counts.may_grow};
  schedule.unfinished_work = schedule.active_work = 0;
  schedule.has_jobs = schedule.has_empty_service = false;
  schedule.services = 0;
  watched_specs.clear();
  for (std::size_t index = 0; index < task_specs.size(); ++index)
    count_stage(task_specs[index], index);
  schedule.outgoing.clear();
  schedule.stopping_turn.reset();
  for (TaskIndex index = 0; index < tasks.size(); ++index) {
    const Task& task = std::as_const(tasks)[index];
    tally(index, 1);
    if (tasks.is_written(index)) {
      tasks[index].standing = Standing::awaited;
      review_standing(index);
    } else if (task.standing == Standing::never_will) {
      ++schedule.stages[spec_index(index)].hopeless;
    }
    if (task.attempt.outgoing && is_active(task.state)) {
      schedule.outgoing.emplace(task.attempt.outgoing->turn, index);
    }
    if (task.attempt.restart.at) {
      schedule.delayed.insert(index);
    } else if (task.state == TaskState::pending) {
      schedule.startable.push_back(index);
    }
  }
}

void Group::tally(TaskIndex task, int sign) {
  const Task& counted = std::as_const(tasks)[task];
  const TaskState state = counted.state;
  const std::size_t stage = spec_index(task);
  const bool is_work = !task_specs[stage].is_service();
  (counted.has_left() ? run.counts.removed : run.counts.of(state)) += sign;
  if (is_work && !has_ended(state)) schedule.unfinished_work += sign;
  if (const double percent = task_specs[stage].timeout_percent;
      percent > 0 && sign > 0 && state == TaskState::succeeded) {
    note_run_time(schedule.stages[stage], counted.attempt, percent);
  }
  // A task that stays active is never taken out, since callers stop tasks as they walk `active`.
  if (sign > 0 && !is_active(state)) active.erase(task);
  if (!is_active(state)) return;
  active.insert(task);
  schedule.stages[stage].active += sign;
  if (is_work) schedule.active_work += sign;
}

void Group::skip(TaskIndex task) {
  tally(task, -1);
  tasks.skip(task);
  tally(task, 1);
}

void Group::review_standing(TaskIndex task) {
  const std::size_t index = spec_index(task);
  const Standing now = standing_of(tasks[task], task_specs[index]);
  const Standing before = std::exchange(tasks[task].standing, now);
  if (now == before) return;
  Stage& stage = schedule.stages[index];
  stage.satisfying += (now == Standing::satisfies) - (before == Standing::satisfies);
  stage.hopeless += (now == Standing::never_will) - (before == Standing::never_will);
  if (stage.satisfying < task_specs[index].wanted() && stage.hopeless == 0) return;
  for (const std::size_t dependent : stage.needed_by) {
    const std::vector<TaskIndex> woken = std::exchange(schedule.stages[dependent].blocked, {});
    schedule.startable.insert(schedule.startable.begin(), woken.begin(), woken.end());
  }
}

std::optional<std::size_t> Group::obstacle_to(TaskIndex task) const {
  std::optional<std::size_t> obstacle;
  for (const std::size_t needed : schedule.stages[spec_index(task)].needs) {
    if (schedule.stages[needed].hopeless > 0) return needed;
    if (!obstacle && schedule.stages[needed].satisfying < task_specs[needed].wanted())
      obstacle = needed;
  }
  return obstacle;
}

std::string Group::waiting_for(TaskIndex task) const {
  if (tasks[task].state != TaskState::pending || run.state == GroupState::queued) return "";
  if (attempt(task).restart.awaits_change()) return "a change to its files";
  if (attempt(task).restart.at) return "its restart";
  if (spec_of(task).in_group.revision > run.revisions.settled) return "the outdated tasks to stop";
  const std::optional<std::size_t> obstacle = obstacle_to(task);
  if (!obstacle) return memory->is_short ? "free memory" : "";
  const TaskSpec& needed = task_specs[*obstacle];
  return needed.name + (needed.is_service() ? " to be ready" : " to succeed");
}

}  // namespace tether::core

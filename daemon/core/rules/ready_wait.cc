#include "daemon/core/rules/ready_wait.h"

namespace tether::core {

ReadyWait::ReadyWait(const Group& group, std::string task, Time now)
    : task_(std::move(task)), began_(now) {
  for (const TaskIndex index : group.select(task_)) {
    if (group.attempt(index).restart.interrupted) stopped_before_.insert(index);
  }
}

bool ReadyWait::is_awaited(const Group& group, TaskIndex index) const {
  const Task& task = group.tasks[index];
  if (task.is_removed) return !has_ended(task.state);
  if (task.attempt.restart.interrupted && stopped_before_.contains(index)) return false;
  return group.spec_of(index).kind != TaskKind::job && task.standing != Standing::satisfies;
}

std::optional<Cause> ReadyWait::reason_to_give_up(const Group& group, TaskIndex index,
                                                  Time now) const {
  if (!is_awaited(group, index)) return std::nullopt;
  const Task& task = group.tasks[index];
  if (!has_ended(task.state)) {
    if (task.attempt.restart.awaits_change()) return task.attempt.failure;
    // With no limit on its restarts, it might fail for ever.
    const bool keeps_failing =
        task.attempt.restart.at && now - began_ >= group.spec_of(index).ready_timeout;
    return keeps_failing ? task.attempt.failure : std::nullopt;
  }
  if (task.attempt.failure) return task.attempt.failure;
  const bool was_stopped = task.attempt.restart.interrupted;
  if (!was_stopped && group.run.attempt.cause) return group.run.attempt.cause;
  return Cause{.kind = CauseKind::interrupt,
               .task = group.task_name(index),
               .message = was_stopped ? "it was stopped" : "what it comes after has ended"};
}

std::optional<ReadyWait::Outcome> ReadyWait::check(const Group& group,
                                                   std::optional<TaskIndex> changed,
                                                   Time now) const {
  if (has_ended(group.run.state)) return Outcome{.cause = group.run.attempt.cause};
  // A group that is stopping will either end or start again.
  if (!group.is_going() || group.run.state == GroupState::queued) return std::nullopt;
  const TaskSet tasks = group.find_tasks(task_).value_or(group.select(""));
  if (changed && tasks.contains(*changed)) {
    if (auto cause = reason_to_give_up(group, *changed, now))
      return Outcome{.cause = std::move(cause)};
  } else if (changed) {
    return std::nullopt;
  }
  bool is_ready = true;
  for (const TaskIndex task : tasks) {
    if (!is_awaited(group, task)) continue;
    if (changed) return std::nullopt;
    if (auto cause = reason_to_give_up(group, task, now)) return Outcome{.cause = std::move(cause)};
    is_ready = false;
  }
  return is_ready ? std::optional{Outcome{.is_ready = true}} : std::nullopt;
}

}  // namespace tether::core

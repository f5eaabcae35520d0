#include "daemon/core/rules/deadlines.h"

namespace tether::core {
namespace {

std::optional<Time> from_group_clock(const Group& group, std::optional<Time> deadline) {
  if (!deadline || !has_deadlines(group)) return std::nullopt;
  return *deadline + group.run.clock.paused_for;
}

// Null unless the task has started, and nothing has yet been decided about it.
const SignsOfLife* watched_signs(const Group& group, TaskIndex task) {
  const TaskAttempt& attempt = group.attempt(task);
  const WatchedTask* watched = group.watched(task);
  const bool is_well = group.tasks[task].state == TaskState::running && attempt.pid &&
                       !attempt.failure && !attempt.outgoing;
  return has_deadlines(group) && is_well && watched != nullptr ? &watched->signs : nullptr;
}

Time after_silence(const Group& group, const SignsOfLife& signs, Time from, Duration period) {
  from = std::max({from, group.watch->watched_from, signs.held_at.value_or(from)});
  return std::max(from + period, signs.extended_until.value_or(from));
}

}  // namespace

bool has_deadlines(const Group& group) {
  return group.run.state == GroupState::running && group.is_going();
}

std::optional<Duration> time_limit(const Group& group, TaskIndex task) {
  const std::size_t stage = group.spec_index(task);
  return least(group.task_specs[stage].timeout, group.schedule.stages[stage].time_limit);
}

std::optional<Time> timeout_deadline(const Group& group) {
  return from_group_clock(group, group.run.deadline);
}

std::optional<Time> timeout_deadline(const Group& group, TaskIndex task) {
  const TaskAttempt& attempt = group.attempt(task);
  const std::optional<Duration> timeout = time_limit(group, task);
  if (!timeout || !attempt.began || group.tasks[task].state != TaskState::running ||
      attempt.failure || attempt.outgoing) {
    return std::nullopt;
  }
  return from_group_clock(group, *attempt.began + *timeout);
}

std::optional<Time> restart_deadline(const Group& group, TaskIndex task) {
  const TaskAttempt::Restart& restart = group.attempt(task).restart;
  return restart.awaits_change() ? std::nullopt : from_group_clock(group, restart.at);
}

std::optional<Time> readiness_deadline(const Group& group, TaskIndex task) {
  const SignsOfLife* signs = watched_signs(group, task);
  if (signs == nullptr || group.attempt(task).readiness.is_ready) return std::nullopt;
  return after_silence(group, *signs, signs->started_at, group.spec_of(task).ready_timeout);
}

Duration least_wait(const GroupSpec& spec) {
  return std::min<Duration>(std::chrono::seconds{20}, spec.stall_floor);
}

std::optional<Time> stall_deadline(const Group& group) {
  const GroupAttempt& attempt = group.run.attempt;
  const bool is_idle =
      group.active.empty() && group.members->all.empty() && attempt.nodes->master_port == 0;
  if (!group.spec.stall || !has_deadlines(group) || group.is_silent() || is_idle) {
    return std::nullopt;
  }
  Time due = std::max(attempt.watch->alive_at, group.watch->watched_from) + *group.spec.stall;
  for (const TaskIndex task : group.watch->extending) {
    due = std::max(due, group.watched(task)->signs.extended_until.value_or(due));
  }
  return due;
}

std::optional<Time> heartbeat_deadline(const Group& group, TaskIndex task) {
  const SignsOfLife* signs = watched_signs(group, task);
  if (signs == nullptr) return std::nullopt;
  const std::optional<Time> warned_at = group.attempt(task).watch->warned_at;
  if (signs->triggered_at > warned_at) return signs->triggered_at;
  const TaskSpec& spec = group.spec_of(task);
  const Duration period = signs->period.value_or(spec.heartbeat.value_or(Duration{}));
  const Time last = signs->beat_at.value_or(signs->started_at);
  if (period == Duration{} || warned_at >= last) return std::nullopt;
  return after_silence(group, *signs, last, signs->beat_at ? period : spec.ready_timeout);
}

}  // namespace tether::core

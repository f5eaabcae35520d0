#include "daemon/core/deadlines.h"

namespace tether::core {
namespace {

bool is_watched(const Group& group) {
  return group.run.state == GroupState::running && !group.run.must_stop;
}

std::optional<Time> from_group_clock(const Group& group, std::optional<Time> deadline) {
  if (!deadline || !is_watched(group)) return std::nullopt;
  return *deadline + group.run.paused_for;
}

// Null unless the task has started, and nothing has yet been decided about it.
const Pulse* watched_pulse(const Group& group, TaskIndex task) {
  const Task& current = group.tasks[task];
  const auto vitals = group.vitals.find(task);
  const bool is_well = current.state == TaskState::running && current.pid && !current.failure;
  return is_watched(group) && is_well && vitals != group.vitals.end() ? &vitals->second.pulse
                                                                      : nullptr;
}

Time after_silence(const Group& group, const Pulse& pulse, Time from, Duration period) {
  from = std::max({from, group.watched_from, pulse.held_at.value_or(from)});
  return std::max(from + period, pulse.extended_until.value_or(from));
}

}  // namespace

std::optional<Time> timeout_deadline(const Group& group) {
  return from_group_clock(group, group.run.deadline);
}

std::optional<Time> timeout_deadline(const Group& group, TaskIndex task) {
  const Task& current = group.tasks[task];
  const std::optional<Duration> timeout = group.spec_of(task).timeout;
  if (!timeout || !current.began || current.state != TaskState::running || current.failure) {
    return std::nullopt;
  }
  return from_group_clock(group, *current.began + *timeout);
}

std::optional<Time> restart_deadline(const Group& group, TaskIndex task) {
  return from_group_clock(group, group.tasks[task].restart_at);
}

std::optional<Time> readiness_deadline(const Group& group, TaskIndex task) {
  const Pulse* pulse = watched_pulse(group, task);
  if (pulse == nullptr || group.tasks[task].ready) return std::nullopt;
  return after_silence(group, *pulse, pulse->started_at, group.spec_of(task).ready_timeout);
}

std::optional<Time> stall_deadline(const Group& group) {
  if (!group.spec.stall || !is_watched(group) || group.run.warned_at >= group.alive_at ||
      (group.active.empty() && group.members.empty() && group.run.round.master_port == 0)) {
    return std::nullopt;
  }
  return std::max(std::max(group.alive_at, group.watched_from) + *group.spec.stall,
                  group.extended_until);
}

std::optional<Time> heartbeat_deadline(const Group& group, TaskIndex task) {
  const Pulse* pulse = watched_pulse(group, task);
  if (pulse == nullptr) return std::nullopt;
  const std::optional<Time> warned_at = group.tasks[task].warned_at;
  if (pulse->triggered_at > warned_at) return pulse->triggered_at;
  const TaskSpec& spec = group.spec_of(task);
  const Duration period = pulse->period.value_or(spec.heartbeat.value_or(Duration{}));
  const Time last = pulse->beat_at.value_or(pulse->started_at);
  if (period == Duration{} || warned_at >= last) return std::nullopt;
  return after_silence(group, *pulse, last, pulse->beat_at ? period : spec.ready_timeout);
}

}  // namespace tether::core

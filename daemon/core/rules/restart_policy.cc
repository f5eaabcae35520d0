#include "daemon/core/rules/restart_policy.h"

#include <algorithm>

namespace tether::core {

// A job's retries are counted however long each took, or a slow one would be retried for ever.
std::uint32_t restarts_in_a_row(const Group& group, TaskIndex task, Time at) {
  const TaskAttempt& attempt = group.attempt(task);
  const TaskSpec& spec = group.spec_of(task);
  const bool was_healthy = attempt.readiness.is_ready && attempt.began &&
                           group.run.clock.at(at) - *attempt.began >= spec.healthy_after;
  return was_healthy && (spec.is_service() || !spec.max_restarts) ? 0 : group.tasks[task].restarts;
}

bool may_restart(const Group& group, TaskIndex task, Time at) {
  const TaskSpec& spec = group.spec_of(task);
  return spec.restart != RestartPolicy::never && group.is_going() &&
         !group.attempt(task).restart.interrupted &&
         restarts_in_a_row(group, task, at) < spec.max_restarts.value_or(UINT32_MAX);
}

Duration restart_delay(const TaskSpec& spec, std::uint32_t restarts) {
  constexpr Duration kLongestDelay = std::chrono::minutes{1};
  Duration delay = spec.restart_delay;
  for (std::uint32_t i = 0; i < std::min(restarts, 64U) && delay < kLongestDelay; ++i) {
    delay = std::min(2 * delay, kLongestDelay);
  }
  return delay;
}

bool is_worth_a_restart(const Cause& cause) {
  return cause.kind != CauseKind::interrupt && cause.kind != CauseKind::dependency &&
         cause.kind != CauseKind::cleanup;
}

bool will_restart(const Group& group) {
  const GroupRun& run = group.run;
  const GroupAttempt& attempt = run.attempt;
  if (run.outcome) return false;
  if (group.spec.rendezvous) {
    // If the nodes have agreed on a restart, one that has been interrupted since goes along. The
    // others are then in the next attempt, so only there can it tell them of the interrupt.
    const std::optional<Verdict>& verdict = attempt.nodes->verdict;
    return verdict && verdict->restarts &&
           (!run.restarts.ruled_out || !attempt.interruption.empty());
  }
  if (run.restarts.ruled_out) return false;
  const bool has_failed = attempt.cause && is_worth_a_restart(*attempt.cause);
  return attempt.restart_asked ||
         (has_failed && run.started_at && run.restarts.count < group.spec.max_restarts);
}

}  // namespace tether::core

#include "daemon/core/rules/restart_policy.h"

#include <algorithm>

#include "daemon/core/rules/same_error.h"

namespace tether::core {
namespace {

bool was_healthy(const Group& group, TaskIndex task, Time at) {
  const TaskAttempt& attempt = group.attempt(task);
  return attempt.readiness.is_ready && attempt.began &&
         group.run.clock.at(at) - *attempt.began >= group.spec_of(task).healthy_after;
}

// `count` is how many in a row were alike, up to the last of `earlier`.
std::uint32_t count_on(const Cause& cause, const std::vector<PastAttempt>& earlier,
                       std::uint32_t count) {
  const bool is_alike =
      !earlier.empty() && earlier.back().cause && is_same_error(*earlier.back().cause, cause);
  return is_alike ? count + 1 : 1;
}

std::uint32_t same_failures_with(const Group& group, const Cause& cause) {
  const GroupRun::Restarts& restarts = group.run.restarts;
  return asks_again(group, cause) ? 0 : count_on(cause, restarts.earlier, restarts.same_failures);
}

}  // namespace

// A job's retries are counted however long each took, or a slow one would be retried for ever.
std::uint32_t restarts_in_a_row(const Group& group, TaskIndex task, Time at) {
  const TaskSpec& spec = group.spec_of(task);
  const bool starts_afresh =
      was_healthy(group, task, at) && (spec.is_service() || !spec.max_restarts);
  return starts_afresh ? 0 : group.tasks[task].restarts;
}

bool may_restart(const Group& group, TaskIndex task, Time at) {
  const TaskSpec& spec = group.spec_of(task);
  const TaskAttempt& attempt = group.attempt(task);
  if (!group.is_going() || attempt.restart.interrupted) return false;
  if (attempt.failure && asks_again(group, *attempt.failure)) return runs_again_alone(group, task);
  if (attempt.failure && is_too_often(group.spec, group.tasks[task].same_failures)) return false;
  return spec.restart != RestartPolicy::never &&
         restarts_in_a_row(group, task, at) < spec.max_restarts.value_or(UINT32_MAX);
}

bool spares_group(const Group& group, TaskIndex task) {
  const TaskSpec& spec = group.spec_of(task);
  return spec.is_extra ||
         (spec.is_watched() && group.is_going() && !group.attempt(task).restart.interrupted);
}

Duration restart_delay(const TaskSpec& spec, std::uint32_t restarts) {
  constexpr Duration kLongestDelay = std::chrono::minutes{1};
  Duration delay = spec.restart_delay;
  for (std::uint32_t i = 0; i < std::min(restarts, 64U) && delay < kLongestDelay; ++i) {
    delay = std::min(2 * delay, kLongestDelay);
  }
  return delay;
}

bool asks_again(const TaskSpec& spec, std::optional<int> exit_code) {
  return exit_code && std::ranges::count(spec.again_on, static_cast<std::uint32_t>(*exit_code)) > 0;
}

bool asks_again(const Group& group, const Cause& cause) {
  if (cause.kind != CauseKind::exit || cause.task.empty()) return false;
  if (group.spec.rendezvous) return asks_again(group.task_specs[0], cause.exit_code);
  const std::optional<TaskSet> named = group.find_tasks(cause.task);
  return named && asks_again(group.spec_of(named->first()), cause.exit_code);
}

// Replicas work together, and so start together, unless the spec says that each can do without the
// others. The only task of a group is that group.
bool runs_again_alone(const Group& group, TaskIndex task) {
  const TaskSpec& spec = group.spec_of(task);
  if (spec.restart != RestartPolicy::never || spec.is_batch() || group.spec.keep_going ||
      group.members->has_opener || spec.is_watched() || spec.is_extra) {
    return true;
  }
  return !group.spec.rendezvous && spec.replicas == 0 && group.tasks.size() > 1;
}

std::uint32_t same_failures(const Group& group) {
  const std::optional<Cause>& cause = group.run.attempt.cause;
  return cause ? same_failures_with(group, *cause) : 0;
}

std::uint32_t same_failures(const Group& group, TaskIndex task, Time at) {
  const Task& counted = group.tasks[task];
  const std::optional<Cause>& failure = counted.attempt.failure;
  if (!failure || asks_again(group, *failure)) return 0;
  if (group.spec_of(task).is_service() && was_healthy(group, task, at)) return 1;
  return count_on(*failure, counted.earlier, counted.same_failures);
}

bool is_too_often(const GroupSpec& spec, std::uint32_t same_failures) {
  return spec.max_same_failures > 0 && same_failures >= spec.max_same_failures;
}

bool may_restart(const Group& group, const Cause& cause) {
  if (asks_again(group, cause)) return true;
  // The retries of one task may have reached the limit already.
  const std::optional<TaskSet> blamed = group.find_tasks(cause.task);
  const bool is_hopeless = blamed && !group.spec.rendezvous &&
                           is_too_often(group.spec, group.tasks[blamed->first()].same_failures);
  return is_worth_a_restart(cause) && group.run.restarts.count < group.spec.max_restarts &&
         !is_hopeless && !is_too_often(group.spec, same_failures_with(group, cause));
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
  return attempt.restart_asked ||
         (attempt.cause && run.started_at && may_restart(group, *attempt.cause));
}

}  // namespace tether::core

// Signs of life, and the deadlines that follow from them.

#include "daemon/core/watchdog/watchdog.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/units.h"
#include "daemon/core/rules/deadlines.h"

namespace tether::core {

void Watchdog::note_life(const Group& group, Time at) {
  Time& alive_at = group.run.attempt.watch.edit().alive_at;
  alive_at = std::max(alive_at, at);
  if (group.spec.stall) context_.revisit(group);
}

void Watchdog::note_report(const Group& group, TaskIndex task, const AttemptReport& report) {
  GroupWatch& watch = group.watch.edit();
  WatchedTask& watched = watch.tasks[task];
  watched.survivors = report.survivors;
  if (!report.pid) return;
  watched.signs = report.signs;
  if (report.signs.extended_until) watch.extending.insert(task);
  note_life(group, std::max(report.signs.last_sign(), report.signs.held_at.value_or(Time{})));
  arm(group, task);
}

void Watchdog::forget_task(const Group& group, TaskIndex task) {
  GroupWatch& watch = group.watch.edit();
  // The other tasks may have waited in silence for this one, so they get a whole period from now.
  if (watch.extending.erase(task) > 0 &&
      watch.tasks.at(task).signs.extended_until > context_.time()) {
    note_life(group, context_.time());
  }
  watch.tasks.erase(task);
}

void Watchdog::restart_periods(const Group& group) {
  group.watch.edit().watched_from = context_.time();
}

// If the daemon was held up, its tasks may have been too, so their silence until now does not
// count.
void Watchdog::credit_delay(const Group& group, Time due) {
  if (context_.time() - due > kHeldUp) restart_periods(group);
}

void Watchdog::arm(const Group& group) {
  const bool waits = group.watch->is_polled || context_.is_recovering();
  context_.set_timer({group.id(), TimerKind::group_timeout}, timeout_deadline(group));
  context_.set_deadline({group.id(), TimerKind::stall},
                        waits ? std::nullopt : stall_deadline(group));
}

void Watchdog::arm(const Group& group, TaskIndex task) {
  context_.set_timer({group.id(), TimerKind::task_timeout, task}, timeout_deadline(group, task));
  // A new daemon knows nothing of silences until it has heard the keepers.
  if (context_.is_recovering()) return;
  const WatchedTask* watched = group.watched(task);
  const bool is_polled = watched != nullptr && watched->is_polled;
  context_.set_deadline({group.id(), TimerKind::heartbeat, task},
                        is_polled ? std::nullopt : heartbeat_deadline(group, task));
  context_.set_deadline({group.id(), TimerKind::readiness, task}, readiness_deadline(group, task));
}

// Asks for stacks to go with a failure of the task, or with none of the group.
Failure Watchdog::accuse(const Group& group, std::optional<TaskIndex> task, Cause cause,
                         StackRequest request) {
  if (task) cause.task = group.task_name(*task);
  if (task) cause.rank = group.rank_of(*task);
  const bool others_go_on = group.run.is_batch || group.spec.keep_going;
  if (task && others_go_on) request.tasks = TaskSet::of(*task);
  request.reason = describe(cause);
  if (request.holds_stop()) request.accused = task;
  Failure failure{group.id(), task, std::move(cause), request.at};
  request_stacks(group, std::move(request));
  return failure;
}

std::optional<Failure> Watchdog::stall(const Group& group, std::optional<TaskIndex> task,
                                       const std::string& message, Duration period,
                                       bool only_warns) {
  context_.log(group, task, "stalled", message);
  const bool warns = only_warns || group.spec.warn_on_stall;
  Failure failure = accuse(group, task, {.kind = CauseKind::stall, .message = message},
                           {.kind = warns ? StackRequest::Kind::warning : StackRequest::Kind::stall,
                            .at = context_.time(),
                            .period = period});
  if (!warns) return failure;
  context_.notice(group, "stalled, and left running: " + describe(failure.cause));
  return std::nullopt;
}

std::optional<Failure> Watchdog::on_timeout(const Group& group, std::optional<TaskIndex> task,
                                            Time at) {
  if (!(task ? timeout_deadline(group, *task) : timeout_deadline(group))) return std::nullopt;
  const Duration timeout = *(task ? time_limit(group, *task) : group.spec.timeout);
  std::string message = "timed out after " + common::format_duration(timeout);
  if (task && timeout != group.spec_of(*task).timeout) {
    const Duration median = group.schedule.stages[group.spec_index(*task)].run_times.median();
    message +=
        fmt::format(", where the median is {}",
                    common::format_duration(std::chrono::ceil<std::chrono::milliseconds>(median)));
  }
  return accuse(group, task, {.kind = CauseKind::timeout, .message = std::move(message)},
                {.kind = StackRequest::Kind::timeout, .at = at});
}

std::optional<Failure> Watchdog::on_never_ready(const Group& group, TaskIndex task, Time at) {
  credit_delay(group, at);
  const std::optional<Time> due = readiness_deadline(group, task);
  if (!due || *due > context_.time()) {
    arm(group, task);
    return std::nullopt;
  }
  const TaskSpec& spec = group.spec_of(task);
  std::string message = "not ready after " + common::format_duration(spec.ready_timeout);
  if (spec.ready.notify && !group.attempt(task).readiness.notified) {
    message += ": it has not sent READY=1";
  }
  return accuse(group, task, {.kind = CauseKind::timeout, .message = std::move(message)},
                {.kind = StackRequest::Kind::timeout, .at = at});
}

Failure Watchdog::on_no_answer(const Group& group, TaskIndex task, const std::string& reason) {
  context_.log(group, task, "stalled", reason);
  // The test was of this task alone, so the stacks of others cannot shift the blame.
  return accuse(
      group, task, {.kind = CauseKind::stall, .message = reason},
      {.kind = StackRequest::Kind::timeout, .tasks = TaskSet::of(task), .at = context_.time()});
}

void Watchdog::on_silence(const Group& group, std::optional<TaskIndex> task, Time due) {
  credit_delay(group, due);
  GroupWatch& watch = group.watch.edit();
  (task ? watch.tasks.at(*task).is_polled : watch.is_polled) = true;
  context_.emit(Poll{group.id(), task});
}

std::optional<Failure> Watchdog::on_polled(const Polled& polled) {
  const Group* group = groups_.find(polled.group);
  if (group == nullptr || has_ended(group->run.state)) return std::nullopt;
  GroupWatch& watch = group->watch.edit();
  const auto has_come = [&](std::optional<Time> due) { return due && *due <= polled.asked_at; };
  if (const std::optional<TaskIndex> task = polled.task) {
    if (!watch.tasks.contains(*task)) return std::nullopt;
    watch.tasks.at(*task).is_polled = false;
    arm(*group, *task);
    return has_come(heartbeat_deadline(*group, *task)) ? miss_heartbeat(*group, *task)
                                                       : std::nullopt;
  }
  watch.is_polled = false;
  context_.revisit(*group);
  if (!has_come(stall_deadline(*group))) return std::nullopt;
  group->run.attempt.watch.edit().warned_at = context_.time();
  context_.save(*group);
  // A group on several nodes has stalled only once all of them are silent.
  return group->spec.rendezvous ? std::nullopt : on_group_stall(*group);
}

std::optional<Failure> Watchdog::on_group_stall(const Group& group) {
  const Duration period = *group.spec.stall;
  const std::string output = group.spec.stall_match.empty() ? "no output" : "no matching output";
  return stall(group, std::nullopt,
               output + " and no heartbeat for " + common::format_duration(period), period);
}

std::optional<Failure> Watchdog::miss_heartbeat(const Group& group, TaskIndex task) {
  const TaskSpec& spec = group.spec_of(task);
  const SignsOfLife& signs = group.watched(task)->signs;
  std::optional<Time>& warned_at = group.attempt(task).watch.edit().warned_at;
  const bool is_triggered = signs.triggered_at > warned_at;
  warned_at = context_.time();
  context_.save(group).tasks.insert(task);
  arm(group, task);
  if (is_triggered) {
    return stall(group, task, "it said that it has stalled (WATCHDOG=trigger)", Duration::max());
  }
  const Duration period = signs.period.value_or(spec.heartbeat.value_or(Duration{}));
  return stall(group, task,
               signs.beat_at
                   ? "no heartbeat for " + common::format_duration(period)
                   : "no first heartbeat within " + common::format_duration(spec.ready_timeout),
               period);
}

}  // namespace tether::core

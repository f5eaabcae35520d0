#include "daemon/core/lifecycle/attempts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/units.h"
#include "daemon/core/lifecycle/failures.h"
#include "daemon/core/lifecycle/liveness.h"
#include "daemon/core/lifecycle/notes.h"
#include "daemon/core/lifecycle/readiness.h"
#include "daemon/core/lifecycle/restarts.h"
#include "daemon/core/lifecycle/stopping.h"
#include "daemon/core/rules/items.h"
#include "daemon/core/rules/program.h"

namespace tether::core {
namespace {

// The reason for a stop that an earlier daemon ordered, and died before it could store.
constexpr const char* kUnstoredStop = "interrupted just before the daemon died";

void note_usage(State& state, Group& group, TaskIndex task, const Usage& usage) {
  Usage& known = group.attempt(task).usage;
  if (usage.output_bytes < known.output_bytes) return;  // From a record that lags behind.
  group.run.totals.stragglers += usage.stragglers - known.stragglers;
  group.run.totals.dropped_bytes += usage.dropped_bytes - known.dropped_bytes;
  // Output alone is not worth a commit. If the totals are saved, though, their parts must be too.
  const bool in_totals =
      usage.stragglers != known.stragglers || usage.dropped_bytes != known.dropped_bytes;
  known = usage;
  if (in_totals) state.touch(group, task);
}

void note_start(State& state, Group& group, TaskIndex task, const AttemptReport& report) {
  TaskAttempt& attempt = group.attempt(task);
  attempt.pid = report.pid;
  attempt.keeper = report.keeper;
  attempt.started_at = report.started_wall;
  attempt.began = report.started_at - group.run.clock.paused_for;
  state.touch(group, task);
  state.context.log(group, task, "task_started", fmt::format("pid {}", report.pid.value_or(0)));
}

// What a task says while it runs.
void note_messages(State& state, Group& group, TaskIndex task, const AttemptReport& report) {
  TaskAttempt& attempt = group.attempt(task);
  if (report.status) attempt.status = report.status;  // It is saved with the next change.
  attempt.readiness.notified = attempt.readiness.notified || report.notified_ready;
  if (!report.exit || !group.spec_of(task).ready.needs_probe())
    review_readiness(state, group, task);
  if (report.reported) on_reported(state, group, task, *report.reported);
}

void note_exit(State& state, Group& group, TaskIndex task, const AttemptReport& report) {
  TaskAttempt& attempt = group.attempt(task);
  attempt.exit = report.exit;
  // The keeper knows better than we do whether the stop came in time to be the reason.
  attempt.stop.told_at = report.stopped_at;
  // What a task has said of its own failure is worth more than what it printed.
  if (!attempt.failure) attempt.symptom = report.symptom;
  attempt.symptom.last_lines = report.symptom.last_lines;
  state.touch(group, task);
  if (!attempt.was_told() && !attempt.failure) {
    judge_exit(state, group, task, report);
  }
  stop_task(state, group, task, group.run.attempt.stop_deadline);
  stop_children(state, group, task);
}

void note_gone(State& state, Group& group, TaskIndex task, const AttemptReport& report) {
  TaskAttempt& attempt = group.attempt(task);
  attempt.gone = true;
  group.run.totals.disk_bytes += report.usage.disk_bytes;
  state.touch(group, task);
  note_crash_while_stopping(state, group, task, report.symptom);
  if (report.spawn_failure) {
    fail_task(state, group, task,
              {.kind = CauseKind::spawn,
               .exit_code = report.spawn_failure->not_found ? 127 : 126,
               .message = report.spawn_failure->message},
              state.now());
  } else if (report.lost || (attempt.pid && !attempt.exit)) {
    fail_task(state, group, task,
              {.kind = CauseKind::lost,
               .message = report.lost ? "its keeper was killed, so its outcome is unknown"
                                      : "its record is missing, so its outcome is unknown"},
              state.now());
  }
  stop_task(state, group, task, group.run.attempt.stop_deadline);
  stop_children(state, group, task);
}

// A task that was never ready has not said why, but its output may have.
void add_last_lines(Group& group, TaskIndex task) {
  const TaskAttempt& attempt = group.attempt(task);
  std::optional<Cause>& cause = group.run.attempt.cause;
  if (attempt.readiness.is_ready || !cause || cause->kind != CauseKind::timeout ||
      cause->task != group.task_name(task)) {
    return;
  }
  for (const std::string& line : attempt.symptom.last_lines) {
    cause->evidence.push_back("it printed: " + line);
  }
}

// A job that did not get to succeed or fail keeps its group from succeeding.
void keep_from_succeeding(State& state, Group& group, TaskIndex task, const std::string& reason) {
  if (group.spec_of(task).kind != TaskKind::job || group.run.attempt.decided_at) return;
  if (group.tasks[task].is_removed) return;
  set_fallback_cause(
      state, group,
      {.kind = CauseKind::interrupt, .task = group.task_name(task), .message = reason});
}

// True if the task cannot start now. It has then been ended, or will be made startable again when
// what it waits for has happened.
bool set_aside(State& state, Group& group, TaskIndex task) {
  const TaskAttempt& attempt = group.attempt(task);
  if (group.tasks[task].state != TaskState::pending || attempt.restart.at) return true;
  if (group.spec_of(task).in_group.revision > group.run.revisions.settled) return true;
  const std::optional<std::size_t> obstacle = group.obstacle_to(task);
  if (!obstacle) return attempt.gone && !state.resources.release_all_of(group, task);
  if (group.schedule.stages[*obstacle].hopeless == 0) {
    group.schedule.stages[group.spec_index(task)].blocked.push_back(task);
    return true;
  }
  const TaskSpec& needed = group.task_specs[*obstacle];
  const std::string reason =
      "it was to come after " + needed.name +
      (needed.is_service() ? ", which has ended" : ", which did not succeed");
  if (attempt.restart.retried) {
    set_fallback_cause(state, group, *attempt.failure);
  } else {
    keep_from_succeeding(state, group, task, reason);
  }
  call_off(state, group, task, reason);
  return true;
}

// Whether the launch need not wait for a commit. That an item has succeeded proves that the batch's
// spec is stored, and a new daemon needs nothing else to take over the first attempt of an item
// that is stored too.
bool may_run_ahead(const Group& group, TaskIndex task) {
  const TaskSpec& spec = group.task_specs[0];
  return group.spec_index(task) == 0 && spec.is_batch() && spec.gpus == 0 && spec.after.empty() &&
         group.attempt(task).number == 1 && !group.attempt(task).slot &&
         group.run.counts.succeeded > 0 && group.replica_of(task) < group.input.stored;
}

// A success may change the time that the others of its stage are allowed.
void set_outcome(State& state, Group& group, TaskIndex task) {
  const Stage& stage = group.schedule.stages[group.spec_index(task)];
  const std::optional<Duration> limit = stage.time_limit;
  state.set_state(group, task, group.attempt(task).outcome());
  if (stage.time_limit == limit) return;
  for (const TaskIndex other : group.active) state.arm(group, other);
}

}  // namespace

void start_tasks(State& state, Group& group) {
  const std::uint32_t most = group.spec.max_parallel > 0 ? group.spec.max_parallel : UINT32_MAX;
  while (!group.schedule.startable.empty()) {
    const TaskIndex task = group.schedule.startable.front();
    group.schedule.startable.pop_front();
    if (set_aside(state, group, task)) continue;
    if (!group.spec_of(task).is_service() && group.schedule.active_work >= most) {
      return group.schedule.startable.push_front(task);
    }
    std::optional<std::uint32_t> gpu_share;
    if (group.spec_of(task).gpus > 0) {
      gpu_share = state.admission.free_gpu_share(group, task);
      if (!gpu_share) return group.schedule.startable.push_front(task);
    }
    if (!state.admission.claim_memory(group, task))
      return group.schedule.startable.push_front(task);
    if (group.attempt(task).gone) next_attempt(group.tasks[task], state.context.wall());
    group.attempt(task).gpu_share = gpu_share;
    group.attempt(task).slot = free_slot(group, task);
    if (group.spec_of(task).is_watched()) group.attempt(task).launched_at = state.now();
    state.set_state(group, task, TaskState::running);
    state.watchdog.note_life(group, state.now());
    state.context.emit(Launch{.key = group.key_of(task),
                              .program = task_program(state.context.settings(), group, task),
                              .may_run_ahead = may_run_ahead(group, task)});
  }
}

void on_task_report(State& state, Group& group, const AttemptReport& report) {
  const auto task = static_cast<TaskIndex>(report.key.index);
  if (!group.active.contains(task) || group.key_of(task) != report.key) return;
  TaskAttempt& attempt = group.attempt(task);
  if (attempt.gone) return;
  note_usage(state, group, task, report.usage);
  if (report.pid && !attempt.pid) note_start(state, group, task, report);
  if (report.stopped_at && group.tasks[task].state == TaskState::running)
    attempt.stop.told_at = report.stopped_at;
  state.watchdog.note_report(group, task, report);
  if (report.pid) note_messages(state, group, task, report);
  // The keeper is carrying out a stop that this daemon knows nothing of.
  if (report.stopped_at && group.tasks[task].state == TaskState::running) {
    if (report.stopped_with_group && group.is_going()) {
      // Only for want of a better cause: the failure that led to the stop may yet be reported.
      set_fallback_cause(state, group, {.kind = CauseKind::interrupt, .message = kUnstoredStop});
      stop_group(state, group, {});
    }
    if (group.is_going() && !attempt.failure && !attempt.outgoing)
      interrupt_task(state, group, task, kUnstoredStop, {});
    stop_task(state, group, task, {});
  }
  if (report.exit && !attempt.exit) note_exit(state, group, task, report);
  if (report.gone) note_gone(state, group, task, report);
  review_liveness(state, group, task);
  finish_task(state, group, task);
}

void Lifecycle::on_unkillable(GroupId id, TaskIndex task) {
  State& state = *state_;
  Group& group = state.groups.get(id);
  TaskAttempt& attempt = group.attempt(task);
  const WatchedTask* watched = group.watched(task);
  const std::string survivors =
      watched != nullptr ? fmt::to_string(fmt::join(watched->survivors, ", ")) : "";
  const std::string waited =
      common::format_duration(state.context.settings().limits.unkillable_after);
  const std::string message =
      survivors.empty() ? fmt::format("its keeper does not answer, {} after SIGKILL", waited)
                        : fmt::format("still alive {} after SIGKILL: {}", waited, survivors);
  const Cause cause{.kind = CauseKind::cleanup, .task = group.task_name(task), .message = message};
  state.context.log(group, task, "task_unkillable", message);
  set_fallback_cause(state, group, cause);
  if (!attempt.pid) attempt.failure = Cause{CauseKind::lost, cause.task, {}, {}, message};
  state.admission.hold_gpus_for_unkillable(group, task);
  // No attempt may start beside what is left of this one.
  attempt.gone = attempt.restart.interrupted = group.run.restarts.ruled_out = true;
  attempt.restart.asked = false;
  if (std::exchange(attempt.restart.retried, false) && attempt.failure) {
    fail_task(state, group, task, *std::exchange(attempt.failure, std::nullopt), state.now());
  }
  state.touch(group, task);
  finish_task(state, group, task);
}

void lose_task(State& state, Group& group, TaskIndex task) {
  TaskAttempt& attempt = group.attempt(task);
  if (!std::exchange(attempt.gone, true) && !attempt.exit && !attempt.failure) {
    attempt.failure = Cause{.kind = CauseKind::lost,
                            .task = group.task_name(task),
                            .message = "the machine restarted while it ran"};
  }
  state.touch(group, task);
}

void finish_task(State& state, Group& group, TaskIndex task) {
  const TaskAttempt& attempt = group.attempt(task);
  if (!attempt.gone || !is_active(group.tasks[task].state) || group.children.contains(task) ||
      attempt.readiness.probe.is_running()) {
    return;
  }
  detach_members(state, group, task);
  add_last_lines(group, task);
  if (schedule_restart(state, group, task)) return;
  set_outcome(state, group, task);
  state.context.log(group, task, "task_ended",
                    attempt.failure ? attempt.failure->message
                    : attempt.exit  ? describe(*attempt.exit)
                                    : "");
  if (group.spec_of(task).is_extra && attempt.failure && group.is_going()) {
    state.context.notice(group, describe(*attempt.failure) + "; the other tasks run on");
  }
  if (!group.spec_of(task).is_service()) {
    group.run.attempt.work_ended_at =
        std::max(group.run.attempt.work_ended_at, {attempt.exit ? attempt.exit->at : state.now()});
  }
  if (group.tasks[task].state == TaskState::interrupted ||
      group.tasks[task].state == TaskState::skipped) {
    keep_from_succeeding(state, group, task, kUnstoredStop);
  }
  stop_next(state, group, task);
}

void Lifecycle::on_probe_overdue(GroupId id, TaskIndex task) {
  Group& group = state_->groups.get(id);
  if (const auto ended = state_->probe_of(group, task).cut_short()) {
    on_probe_end(*state_, group, task, ended->error, {});
    finish_task(*state_, group, task);
  }
}

}  // namespace tether::core

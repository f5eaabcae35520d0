#include "daemon/core/tasks.h"

#include <algorithm>

#include "common/units.h"
#include "daemon/core/failures.h"
#include "daemon/core/members.h"
#include "daemon/core/program.h"
#include "daemon/core/queues.h"
#include "daemon/core/readiness.h"
#include "daemon/core/resources.h"
#include "daemon/core/restarts.h"
#include "daemon/core/stopping.h"
#include "daemon/core/watchdog.h"

namespace tether::core {
namespace {

// The reason for a stop that an earlier daemon ordered, and died before it could store.
constexpr const char* kUnstoredStop = "interrupted just before the daemon died";

void note_usage(State& state, Group& group, TaskIndex task, const Usage& usage) {
  Usage& known = group.tasks[task].usage;
  if (usage.output_bytes < known.output_bytes) return;  // From a record that lags behind.
  group.run.stragglers += usage.stragglers - known.stragglers;
  group.run.dropped_bytes += usage.dropped_bytes - known.dropped_bytes;
  // Output alone is not worth a commit. If the totals are saved, though, their parts must be too.
  const bool in_totals =
      usage.stragglers != known.stragglers || usage.dropped_bytes != known.dropped_bytes;
  known = usage;
  if (in_totals) state.touch(group, task);
}

void note_start(State& state, Group& group, TaskIndex task, const AttemptReport& report) {
  Task& current = group.tasks[task];
  current.pid = report.pid;
  current.keeper = report.keeper;
  current.started_at = report.started_wall;
  current.began = report.started_at - group.run.paused_for;
  state.touch(group, task);
  state.log(group, task, "task_started", "pid " + std::to_string(report.pid.value_or(0)));
}

// What a task says while it runs.
void note_words(State& state, Group& group, TaskIndex task, const AttemptReport& report) {
  Task& current = group.tasks[task];
  note_pulse(state, group, task, report.pulse);
  if (report.status) current.status = report.status;  // It is saved with the next change.
  current.notified = current.notified || report.notified_ready;
  if (!report.exit || !group.spec_of(task).ready.needs_probe())
    review_readiness(state, group, task);
  if (report.reported) on_reported(state, group, task, *report.reported);
}

void note_exit(State& state, Group& group, TaskIndex task, const AttemptReport& report) {
  Task& current = group.tasks[task];
  current.exit = report.exit;
  // The keeper knows better than we do whether the stop came in time to be the reason.
  current.told_at = report.stopped_at;
  // What a task has said of its own failure is worth more than what it printed.
  if (!current.failure) current.symptom = report.symptom;
  current.symptom.last_lines = report.symptom.last_lines;
  state.touch(group, task);
  if (!current.was_told() && !current.failure) {
    judge_exit(state, group, task, report.killed_for_memory);
  }
  stop_task(state, group, task, group.run.haste);
  stop_children(state, group, task);
}

void note_gone(State& state, Group& group, TaskIndex task, const AttemptReport& report) {
  Task& current = group.tasks[task];
  current.gone = true;
  group.run.disk_bytes += report.usage.disk_bytes;
  state.touch(group, task);
  if (report.spawn_failure) {
    fail_task(state, group, task,
              {.kind = CauseKind::spawn,
               .exit_code = report.spawn_failure->not_found ? 127 : 126,
               .message = report.spawn_failure->message},
              state.now.time);
  } else if (report.lost || (current.pid && !current.exit)) {
    fail_task(state, group, task,
              {.kind = CauseKind::lost,
               .message = report.lost ? "its keeper was killed, so its outcome is unknown"
                                      : "its record is missing, so its outcome is unknown"},
              state.now.time);
  }
  stop_task(state, group, task, group.run.haste);
  stop_children(state, group, task);
}

// A task that was never ready has not said why, but its output may have.
void add_last_lines(Group& group, TaskIndex task) {
  const Task& current = group.tasks[task];
  std::optional<Cause>& cause = group.run.cause;
  if (current.ready || !cause || cause->kind != CauseKind::timeout ||
      cause->task != group.task_name(task)) {
    return;
  }
  for (const std::string& line : current.symptom.last_lines) {
    cause->evidence.push_back("it printed: " + line);
  }
}

// A job that did not get to succeed or fail keeps its group from succeeding.
void spoil_if_job(State& state, Group& group, TaskIndex task, const std::string& reason) {
  if (group.spec_of(task).kind != TaskKind::job || group.run.decided_at) return;
  spoil(state, group,
        {.kind = CauseKind::interrupt, .task = group.task_name(task), .message = reason});
}

// True if the task is out of the way: it has ended, or will be startable again in its own time.
bool set_aside(State& state, Group& group, TaskIndex task) {
  const Task& current = group.tasks[task];
  if (current.state != TaskState::pending || current.restart_at) return true;
  const std::optional<std::size_t> obstacle = group.obstacle_to(task);
  if (!obstacle) return current.gone && !release_resources_of(state, group, task);
  if (group.stages[*obstacle].hopeless == 0) {
    group.stages[group.spec_index(task)].blocked.push_back(task);
    return true;
  }
  const TaskSpec& needed = group.task_specs[*obstacle];
  const std::string reason =
      "it was to come after " + needed.name +
      (needed.is_service() ? ", which has ended" : ", which did not succeed");
  if (current.retried) {
    spoil(state, group, *current.failure);
  } else {
    spoil_if_job(state, group, task, reason);
  }
  call_off(state, group, task, reason);
  return true;
}

// An item's first attempt is made of nothing but what was stored before any other item could run.
bool may_run_ahead(const Group& group, TaskIndex task) {
  const TaskSpec& spec = group.task_specs[0];
  return group.tasks_of(0).contains(task) && spec.is_batch() && spec.gpus == 0 &&
         spec.after.empty() && group.tasks[task].attempt == 1 && group.run.counts.succeeded > 0;
}

}  // namespace

void start_tasks(State& state, Group& group) {
  const std::uint32_t most = group.spec.max_parallel > 0 ? group.spec.max_parallel : UINT32_MAX;
  while (!group.startable.empty()) {
    const TaskIndex task = group.startable.front();
    group.startable.pop_front();
    if (set_aside(state, group, task)) continue;
    if (!group.spec_of(task).is_service() && group.active_work >= most) {
      return group.startable.push_front(task);
    }
    if (!assign_gpus(state, group, task)) return group.startable.push_front(task);
    Task& current = group.tasks[task];
    const std::optional<std::uint32_t> share = current.gpu_share;
    begin_attempt(current, state.now.wall);
    current.gpu_share = share;
    state.set_state(group, task, TaskState::running);
    note_life(state, group, state.now.time);
    state.effects.emplace_back(Launch{.key = group.attempt_of(task),
                                      .program = task_program(state.settings, group, task),
                                      .may_run_ahead = may_run_ahead(group, task)});
  }
}

void on_task_report(State& state, Group& group, const AttemptReport& report) {
  const auto task = static_cast<TaskIndex>(report.key.index);
  if (!group.active.contains(task) || group.attempt_of(task) != report.key) return;
  Task& current = group.tasks[task];
  if (current.gone) return;
  group.vitals[task].survivors = report.survivors;
  note_usage(state, group, task, report.usage);
  if (report.pid && !current.pid) note_start(state, group, task, report);
  if (report.stopped_at && current.state == TaskState::running) current.told_at = report.stopped_at;
  if (report.pid) note_words(state, group, task, report);
  if (report.stopped_at && current.state == TaskState::running) {
    if (report.stopped_with_group && group.is_going()) {
      // Only for want of a better cause: the failure that led to the stop may yet be reported.
      spoil(state, group, {.kind = CauseKind::interrupt, .message = kUnstoredStop});
      stop_group(state, group, {});
    }
    if (group.is_going() && !current.failure) interrupt_task(state, group, task, kUnstoredStop, {});
    stop_task(state, group, task, {});
  }
  if (report.exit && !current.exit) note_exit(state, group, task, report);
  if (report.gone) note_gone(state, group, task, report);
  finish_task(state, group, task);
}

void on_unkillable(State& state, Group& group, TaskIndex task) {
  Task& current = group.tasks[task];
  std::string survivors;
  for (const std::string& process : group.vitals[task].survivors) {
    survivors += (survivors.empty() ? "" : ", ") + process;
  }
  const std::string waited = common::format_duration(state.settings.limits.unkillable_after);
  const std::string message = survivors.empty()
                                  ? "its keeper does not answer, " + waited + " after SIGKILL"
                                  : "still alive " + waited + " after SIGKILL: " + survivors;
  const Cause cause{.kind = CauseKind::cleanup, .task = group.task_name(task), .message = message};
  state.log(group, task, "task_unkillable", message);
  spoil(state, group, cause);
  if (!current.pid) current.failure = Cause{CauseKind::lost, cause.task, {}, {}, message};
  state.haunted_gpus[group.attempt_of(task)] = group.gpus_of(task);
  // No attempt may start beside what is left of this one.
  current.gone = current.interrupted = group.run.is_final = true;
  current.restart_asked = false;
  if (std::exchange(current.retried, false) && current.failure) {
    fail_task(state, group, task, *std::exchange(current.failure, std::nullopt), state.now.time);
  }
  state.touch(group, task);
  finish_task(state, group, task);
}

void lose_task(State& state, Group& group, TaskIndex task) {
  Task& current = group.tasks[task];
  if (!std::exchange(current.gone, true) && !current.exit && !current.failure) {
    current.failure = Cause{.kind = CauseKind::lost,
                            .task = group.task_name(task),
                            .message = "the machine restarted while it ran"};
  }
  state.touch(group, task);
}

void finish_task(State& state, Group& group, TaskIndex task) {
  const Task& current = group.tasks[task];
  if (!current.gone || !is_active(current.state) || group.children.contains(task) ||
      current.probe.is_running()) {
    return;
  }
  detach_members(state, group, task);
  add_last_lines(group, task);
  if (schedule_restart(state, group, task)) return;
  state.set_state(group, task, current.outcome());
  state.log(group, task, "task_ended",
            current.failure ? current.failure->message
            : current.exit  ? describe(*current.exit)
                            : "");
  if (!group.spec_of(task).is_service()) {
    group.work_ended_at =
        std::max(group.work_ended_at, {current.exit ? current.exit->at : state.now.time});
  }
  if (current.state == TaskState::interrupted || current.state == TaskState::skipped) {
    spoil_if_job(state, group, task, kUnstoredStop);
  }
  stop_next(state, group, task);
}

}  // namespace tether::core

#include "daemon/core/tasks.h"

#include <algorithm>

#include "common/signals.h"
#include "common/units.h"
#include "daemon/core/program.h"
#include "daemon/core/stopping.h"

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
  current.started_at = report.started_wall;
  if (const std::optional<Duration> timeout = group.spec_of(task).timeout) {
    current.deadline = report.started_at - group.run.paused_for + *timeout;
  }
  state.touch(group, task);
  state.log(group, task, "task_started", "pid " + std::to_string(report.pid.value_or(0)));
}

bool was_told(const Task& task) {
  return task.told_at && (!task.exit || *task.told_at <= task.exit->at);
}

void note_exit(State& state, Group& group, TaskIndex task, const AttemptReport& report) {
  Task& current = group.tasks[task];
  const Exit& exit = current.exit.emplace(*report.exit);
  // The keeper knows better than we do whether the stop came in time to be the reason.
  current.told_at = report.stopped_at;
  stop_task(state, group, task, group.run.haste);
  stop_children(state, group, task);
  state.touch(group, task);
  if (was_told(current) || current.failure || exit.code == 0) return;
  Cause cause{.kind = exit.signal ? CauseKind::signal : CauseKind::exit,
              .exit_code = exit.code,
              .signal = exit.signal,
              .message = describe(exit)};
  fail_task(state, group, task, std::move(cause), exit.at);
}

void note_gone(State& state, Group& group, TaskIndex task, const AttemptReport& report) {
  Task& current = group.tasks[task];
  current.gone = true;
  group.run.disk_bytes += report.usage.disk_bytes;
  stop_task(state, group, task, group.run.haste);
  stop_children(state, group, task);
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
}

TaskState outcome_of(const Task& task) {
  if (task.failure) {
    return task.failure->kind == CauseKind::lost ? TaskState::lost : TaskState::failed;
  }
  if (!task.pid) return TaskState::skipped;
  return was_told(task) ? TaskState::interrupted : TaskState::succeeded;
}

}  // namespace

std::string describe(const Exit& exit) {
  return exit.signal ? "killed by " + common::signal_name(*exit.signal)
                     : "exited with code " + std::to_string(exit.code.value_or(0));
}

void start_tasks(State& state, Group& group) {
  const std::size_t most = group.spec.max_parallel > 0 ? group.spec.max_parallel : SIZE_MAX;
  while (!group.startable.empty() && group.active.size() < most) {
    const TaskIndex task = group.startable.front();
    group.startable.pop_front();
    if (group.tasks[task].state != TaskState::pending) continue;
    state.set_state(group, task, TaskState::running);
    state.effects.emplace_back(
        Launch{group.attempt_of(task), task_program(state.settings, group, task)});
  }
}

void on_task_report(State& state, Group& group, const AttemptReport& report) {
  const auto task = static_cast<TaskIndex>(report.key.index);
  if (!group.active.contains(task) || group.attempt_of(task) != report.key) return;
  Task& current = group.tasks[task];
  if (current.gone) return;
  current.survivors = report.survivors;
  note_usage(state, group, task, report.usage);
  if (report.pid && !current.pid) note_start(state, group, task, report);
  if (report.stopped_at && current.state == TaskState::running) {
    current.told_at = report.stopped_at;
    if (report.stopped_with_group) interrupt_group(state, group, kUnstoredStop, {});
    interrupt_task(state, group, task, kUnstoredStop, {});
  }
  if (report.exit && !current.exit) note_exit(state, group, task, report);
  if (report.gone) note_gone(state, group, task, report);
  finish_task(state, group, task);
}

void on_task_timeout(State& state, Group& group, TaskIndex task, Time at) {
  const Duration timeout = group.spec_of(task).timeout.value_or(Duration{});
  fail_task(state, group, task,
            {.kind = CauseKind::timeout,
             .message = "timed out after " + common::format_duration(timeout)},
            at);
  stop_task(state, group, task, {});
}

void on_unkillable(State& state, Group& group, TaskIndex task) {
  Task& current = group.tasks[task];
  std::string survivors;
  for (const std::string& process : current.survivors) {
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
  current.gone = true;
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
  if (!current.gone || has_ended(current.state) || group.children.contains(task)) return;
  state.set_state(group, task, outcome_of(current));
  state.log(group, task, "task_ended",
            current.failure ? current.failure->message
            : current.exit  ? describe(*current.exit)
                            : "");
  if (current.state == TaskState::interrupted || current.state == TaskState::skipped) {
    spoil(state, group,
          {.kind = CauseKind::interrupt, .task = group.task_name(task), .message = kUnstoredStop});
  }
}

}  // namespace tether::core

#include "daemon/core/readiness.h"

#include "daemon/core/chores.h"
#include "daemon/core/failures.h"
#include "daemon/core/stopping.h"
#include "daemon/core/tasks.h"

namespace tether::core {
namespace {

// The task failed for not being ready, and only now that its probe is gone do we hear why.
void add_last_error(State& state, Group& group, TaskIndex task, const std::string& last_error) {
  Task& current = group.tasks[task];
  if (last_error.empty() || !current.failure || current.failure->kind != CauseKind::timeout) return;
  std::optional<Cause>& cause = group.run.cause;
  if (cause && describe(*cause) == describe(*current.failure)) cause->message += ": " + last_error;
  current.failure->message += ": " + last_error;
  state.touch(group, task);
}

}  // namespace

void review_readiness(State& state, Group& group, TaskIndex task) {
  Task& current = group.tasks[task];
  const Readiness& wanted = group.spec_of(task).ready;
  if (current.ready || !current.pid || current.failure) return;
  if (wanted.needs_probe() && !current.probe_passed) {
    if (current.state == TaskState::running && !current.probe.is_running() && !state.recovering) {
      start_chore(state, group, Role::probe, task);
    }
    return;
  }
  if (wanted.notify && !current.notified) return;
  current.ready = true;
  state.touch(group, task);
  if (wanted.notify || wanted.needs_probe()) state.log(group, task, "task_ready");
}

void on_probe_end(State& state, Group& group, TaskIndex task, const std::string& error,
                  const AttemptReport& report) {
  Task& current = group.tasks[task];
  current.probe_passed = error.empty();
  const bool gave_up = report.spawn_failure || (report.exit && report.exit->code);
  if (current.probe.overdue) {
    if (!current.probe_passed) add_last_error(state, group, task, report.last_line);
  } else if (!current.probe_passed && gave_up && !current.failure) {
    fail_task(state, group, task,
              {.kind = CauseKind::spawn,
               .exit_code = 126,
               .message = "cannot tell whether it is ready: " + error},
              state.now.time);
    if (group.run.state != GroupState::stopping) stop_task(state, group, task, {});
  }
  review_readiness(state, group, task);
  finish_task(state, group, task);
}

}  // namespace tether::core

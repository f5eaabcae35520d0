#include "daemon/core/lifecycle/readiness.h"

#include "daemon/core/lifecycle/failures.h"
#include "daemon/core/lifecycle/liveness.h"
#include "daemon/core/lifecycle/stopping.h"
#include "daemon/core/rules/program.h"

namespace tether::core {
namespace {

// The task failed for not being ready, and only now that its probe is gone do we hear why.
void add_last_error(State& state, Group& group, TaskIndex task, const std::string& last_error) {
  TaskAttempt& attempt = group.attempt(task);
  if (last_error.empty() || !attempt.failure || attempt.failure->kind != CauseKind::timeout) return;
  std::optional<Cause>& cause = group.run.attempt.cause;
  if (cause && describe(*cause) == describe(*attempt.failure)) cause->message += ": " + last_error;
  attempt.failure->message += ": " + last_error;
  state.touch(group, task);
}

}  // namespace

void review_readiness(State& state, Group& group, TaskIndex task) {
  TaskAttempt& attempt = group.attempt(task);
  const Readiness& wanted = group.spec_of(task).ready;
  if (attempt.readiness.is_ready || !attempt.pid || attempt.failure || attempt.outgoing) return;
  if (wanted.needs_probe() && !attempt.readiness.probe_passed) {
    if (group.tasks[task].state == TaskState::running && !attempt.readiness.probe.is_running() &&
        !state.context.is_recovering()) {
      state.probe_of(group, task).start(probe_program(state.context.settings(), group, task));
    }
    return;
  }
  if (wanted.notify && !attempt.readiness.notified) return;
  attempt.readiness.is_ready = true;
  state.touch(group, task);
  state.context.emit(Changed{group.id(), task});
  if (wanted.notify || wanted.needs_probe()) state.context.log(group, task, "task_ready");
}

void on_probe_end(State& state, Group& group, TaskIndex task, const std::string& error,
                  const AttemptReport& report) {
  TaskAttempt& attempt = group.attempt(task);
  if (attempt.readiness.is_ready) return on_liveness_probe_end(state, group, task, error, report);
  attempt.readiness.probe_passed = error.empty();
  const bool gave_up = report.spawn_failure || (report.exit && report.exit->code);
  if (attempt.readiness.probe.overdue) {
    if (!attempt.readiness.probe_passed) add_last_error(state, group, task, report.last_line);
  } else if (!attempt.readiness.probe_passed && gave_up && !attempt.failure) {
    fail_task(state, group, task,
              {.kind = CauseKind::spawn,
               .exit_code = 126,
               .message = "cannot tell whether it is ready: " + error},
              state.now());
    if (group.run.state != GroupState::stopping) stop_task(state, group, task, {});
  }
  review_readiness(state, group, task);
  review_liveness(state, group, task);
}

}  // namespace tether::core

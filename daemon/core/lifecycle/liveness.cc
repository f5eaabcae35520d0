#include "daemon/core/lifecycle/liveness.h"

#include "daemon/core/lifecycle/failures.h"
#include "daemon/core/lifecycle/stopping.h"
#include "daemon/core/rules/deadlines.h"
#include "daemon/core/rules/program.h"

namespace tether::core {
namespace {

// What tether-probe exits with when too many tries in a row have failed.
constexpr int kProbeFoundNoLife = 3;

bool should_answer(const Group& group, TaskIndex task) {
  const TaskAttempt& attempt = group.attempt(task);
  return has_deadlines(group) && group.tasks[task].state == TaskState::running &&
         !attempt.failure && !attempt.liveness.is_over && !attempt.outgoing;
}

}  // namespace

void review_liveness(State& state, Group& group, TaskIndex task) {
  const TaskAttempt::Readiness& readiness = group.attempt(task).readiness;
  if (!group.spec_of(task).live || !readiness.is_ready || state.context.is_recovering()) return;
  if (!readiness.probe.is_running() && should_answer(group, task)) {
    state.probe_of(group, task).start(probe_program(state.context.settings(), group, task));
  } else if (group.run.state == GroupState::paused && !readiness.probe.overdue) {
    state.probe_of(group, task).cut_short();
  }
}

void on_liveness_probe_end(State& state, Group& group, TaskIndex task, const std::string& error,
                           const AttemptReport& report) {
  TaskAttempt& attempt = group.attempt(task);
  const std::optional<int> code = report.exit ? report.exit->code : std::nullopt;
  const bool was_killed = attempt.readiness.probe.overdue || (!code && !report.spawn_failure);
  if (was_killed || !should_answer(group, task)) return review_liveness(state, group, task);
  if (code == 0) {
    attempt.liveness.is_over = true;
  } else if (code != kProbeFoundNoLife) {
    fail_task(state, group, task,
              {.kind = CauseKind::spawn,
               .exit_code = 126,
               .message = "cannot tell whether it is alive: " + error},
              state.now());
    if (group.run.state != GroupState::stopping) stop_task(state, group, task, {});
  } else if (state.context.is_recovering()) {
    // That may be long ago. The next probe finds out whether it still holds, in time for stacks.
    attempt.liveness.has_failed = true;
  } else {
    Failure failure = state.watchdog.on_no_answer(group, task, error);
    fail_task(state, group, task, std::move(failure.cause), failure.at);
  }
}

}  // namespace tether::core

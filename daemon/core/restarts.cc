#include "daemon/core/restarts.h"

#include <algorithm>
#include <functional>

#include "common/units.h"
#include "daemon/core/stopping.h"
#include "daemon/core/validate.h"

namespace tether::core {
namespace {

constexpr Duration kLongestDelay = std::chrono::minutes{1};
constexpr std::size_t kMostOfTaskKept = 5;
constexpr std::size_t kMostOfGroupKept = 20;

void remember(std::vector<PastAttempt>& earlier, PastAttempt attempt, std::size_t most) {
  if (earlier.size() == most) earlier.erase(earlier.begin());
  earlier.push_back(std::move(attempt));
}

// A job's retries are counted however long each took, or a slow one would be retried for ever.
std::uint32_t restarts_in_a_row(const Group& group, TaskIndex task, Time at) {
  const Task& current = group.tasks[task];
  const TaskSpec& spec = group.spec_of(task);
  const bool was_healthy =
      current.ready && current.began && group.clock(at) - *current.began >= spec.healthy_after;
  return was_healthy && (spec.is_service() || !spec.max_restarts) ? 0 : current.restarts;
}

Duration delay_for(const TaskSpec& spec, std::uint32_t restarts) {
  Duration delay = spec.restart_delay;
  for (std::uint32_t i = 0; i < std::min(restarts, 64U) && delay < kLongestDelay; ++i) {
    delay = std::min(2 * delay, kLongestDelay);
  }
  return delay;
}

void make_startable(State& state, Group& group, TaskIndex task) {
  group.tasks[task].restart_at.reset();
  group.delayed.erase(task);
  group.startable.push_front(task);
  state.set_state(group, task, TaskState::pending);
}

// The group's cause may have been a task that now gets another chance.
void review_cause(Group& group, TaskRange revived) {
  GroupRun& run = group.run;
  const std::optional<TaskRange> named =
      run.cause ? group.find_tasks(run.cause->task) : std::nullopt;
  if (!named || !revived.contains(named->begin)) return;
  run.cause.reset();
  run.decided_at.reset();
  run.deciding_task.reset();
  run.first_failure.clear();
  for (TaskIndex index = 0; index < group.tasks.size(); ++index) {
    const Task& task = group.tasks[index];
    if (task.failure && !task.retried && !(run.decided_at && *run.decided_at <= task.failed_at)) {
      run.cause = task.failure;
      run.decided_at = run.first_failure_at = task.failed_at;
      run.first_failure = task.failure->task;
    } else if (!run.cause && task.needs_another_try() &&
               group.spec_of(index).kind == TaskKind::job) {
      run.cause = {.kind = CauseKind::interrupt,
                   .task = group.task_name(index),
                   .message = "it did not run to its end"};
    }
  }
}

void restart_task(State& state, Group& group, TaskIndex task) {
  Task& current = group.tasks[task];
  if (current.state == TaskState::pending && !current.restart_at) return;
  current.restarts = 0;
  current.interrupted = false;
  current.retried = current.failure.has_value();
  if (!is_active(current.state)) {
    make_startable(state, group, task);
    return state.log(group, task, "task_restarting", "on request");
  }
  current.restart_asked = true;
  state.touch(group, task);
  stop_task(state, group, task, {});
}

}  // namespace

Answer restart(State& state, const Restart& request) {
  Group& group = state.group(request.group);
  GroupRun& run = group.run;
  validate_text("request_id", request.request_id, kLongestName);
  const TaskRange tasks = group.select(request.task);
  const bool is_whole = request.task.empty() && !request.failed_only;
  if (is_whole && run.restart_asked) return {group.id()};
  refuse_if_shared(group, "restart");
  if (!group.is_going()) throw too_late(group, "restart");
  if (request.failed_only &&
      std::none_of(group.tasks.begin() + tasks.begin, group.tasks.begin() + tasks.end,
                   std::mem_fn(&Task::needs_another_try))) {
    throw Refusal{Refusal::Code::wrong_state, "nothing to restart: none of those tasks of " +
                                                  label(group) + " has ended without succeeding"};
  }
  // Only such a process makes final a group that still goes on.
  if (run.is_final) {
    throw Refusal{Refusal::Code::wrong_state,
                  "cannot restart in " + label(group) +
                      ": one of its processes could not be killed; restart it once it has ended"};
  }
  run.last_restart_request = request.request_id;
  state.touch(group);
  if (is_whole && run.state != GroupState::queued) {
    run.restart_asked = true;
    wind_down(state, group, state.now.time);
    return {group.id()};
  }
  for (TaskIndex task = tasks.end; task-- > tasks.begin;) {
    if (!request.failed_only || group.tasks[task].needs_another_try()) {
      restart_task(state, group, task);
    }
  }
  review_cause(group, tasks);
  return {group.id()};
}

bool may_restart(const Group& group, TaskIndex task, Time at) {
  const TaskSpec& spec = group.spec_of(task);
  return spec.restart != RestartPolicy::never && group.is_going() &&
         !group.tasks[task].interrupted &&
         restarts_in_a_row(group, task, at) < spec.max_restarts.value_or(UINT32_MAX);
}

bool schedule_restart(State& state, Group& group, TaskIndex task) {
  Task& current = group.tasks[task];
  const TaskSpec& spec = group.spec_of(task);
  if (!group.is_going() || current.interrupted) return false;
  if (std::exchange(current.restart_asked, false)) {
    make_startable(state, group, task);
    state.log(group, task, "task_restarting", "on request");
    return true;
  }
  const Time ended_at = current.exit ? current.exit->at : state.now.time;
  const bool goes_round = spec.restart == RestartPolicy::always &&
                          current.outcome() == TaskState::succeeded &&
                          may_restart(group, task, ended_at);
  if (!current.retried && !goes_round) return false;
  current.restarts = restarts_in_a_row(group, task, ended_at);
  const Duration delay = delay_for(spec, current.restarts++);
  current.restart_at = group.clock(state.now.time) + delay;
  group.delayed.insert(task);
  state.set_state(group, task, TaskState::pending);
  const std::string message = (current.failure ? current.failure->message : "succeeded") +
                              "; restarting in " + common::format_duration(delay);
  state.log(group, task, "task_restarting", message);
  state.notice(group, group.task_name(task) + ": " + message);
  return true;
}

void on_restart_due(State& state, Group& group, TaskIndex task) {
  make_startable(state, group, task);
}

void begin_attempt(Task& task, WallTime now) {
  if (!task.gone) return;
  remember(task.earlier,
           {task.attempt, std::move(task.failure), task.started_at.value_or(now),
            task.exit ? task.exit->wall : now, task.usage.output_bytes},
           kMostOfTaskKept);
  task = {.state = task.state,
          .attempt = task.attempt + 1,
          .probe = {.attempt = task.probe.attempt},
          .restarts = task.restarts,
          .earlier = std::move(task.earlier),
          .standing = task.standing};
}

bool is_worth_a_restart(const Cause& cause) {
  return cause.kind != CauseKind::interrupt && cause.kind != CauseKind::dependency &&
         cause.kind != CauseKind::cleanup;
}

bool will_restart(const Group& group) {
  const GroupRun& run = group.run;
  if (run.outcome) return false;
  if (group.spec.rendezvous) {
    // The other nodes go on to the next attempt, so that is where an interrupt must reach them.
    return run.round.verdict && run.round.verdict->restarts &&
           (!run.is_final || !run.round.interruption.empty());
  }
  if (run.is_final) return false;
  const bool has_failed = run.cause && is_worth_a_restart(*run.cause);
  return run.restart_asked ||
         (has_failed && run.started_at && run.restarts < group.spec.max_restarts);
}

void restart_group(State& state, Group& group) {
  GroupRun& run = group.run;
  const std::string reason = run.restart_asked ? "on request" : describe(*run.cause);
  if (!std::exchange(run.restart_asked, false)) ++run.restarts;
  remember(run.earlier, {run.attempt++, std::exchange(run.cause, {}), {}, state.now.wall},
           kMostOfGroupKept);
  run.decided_at = run.outsiders_until = run.warned_at = group.work_ended_at = std::nullopt;
  run.deciding_task = run.stuck_task = std::nullopt;
  run.first_failure.clear();
  run.stack_evidence.clear();
  run.must_stop = false;
  run.haste = {};
  const std::string interruption = std::exchange(run.round, {}).interruption;
  // The old ports stay taken until the new ones are chosen, so that those differ.
  const std::size_t lasting = std::min(group.spec.free_ports.size(), run.ports.size());
  group.stale_ports.insert(group.stale_ports.end(), run.ports.begin() + lasting, run.ports.end());
  run.ports.resize(lasting);
  for (Task& task : group.tasks) {
    if (!task.gone) ++task.attempt;
    begin_attempt(task, state.now.wall);
    task.state = TaskState::pending;
    task.restarts = 0;
    task.interrupted = false;
  }
  group.index_tasks();
  for (TaskIndex task = 0; task < group.tasks.size(); ++task) state.touch(group, task);
  state.set_state(group, GroupState::running);
  if (!interruption.empty()) return interrupt_group(state, group, interruption, {});
  const std::string message = "attempt " + std::to_string(run.attempt) + ": " + reason;
  state.log(group, "group_restarting", message);
  state.notice(group, "restarting all tasks, " + message);
}

}  // namespace tether::core

#include "daemon/core/lifecycle/restarts.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "common/units.h"
#include "daemon/core/lifecycle/stopping.h"
#include "daemon/core/rules/restart_policy.h"
#include "daemon/core/rules/validate.h"

namespace tether::core {
namespace {

constexpr std::size_t kMostOfTaskKept = 5;
constexpr std::size_t kMostOfGroupKept = 20;

void remember(std::vector<PastAttempt>& earlier, PastAttempt attempt, std::size_t most) {
  if (earlier.size() == most) earlier.erase(earlier.begin());
  earlier.push_back(std::move(attempt));
}

void make_startable(State& state, Group& group, TaskIndex task) {
  group.attempt(task).restart.at.reset();
  group.schedule.delayed.erase(task);
  group.schedule.startable.push_front(task);
  state.set_state(group, task, TaskState::pending);
}

// Whether a change at that time came too late for the task's last attempt, and it is to have
// another.
bool has_missed_change(const Group& group, TaskIndex task, Time changed_at) {
  const TaskAttempt& attempt = group.attempt(task);
  const TaskState now = group.tasks[task].state;
  const bool starts_anyway =
      now == TaskState::pending ? !attempt.restart.at : attempt.restart.asked;
  return attempt.launched_at && *attempt.launched_at < changed_at && !starts_anyway &&
         !attempt.restart.interrupted && !group.tasks[task].needs_another_try() &&
         !group.tasks[task].is_removed;
}

// Makes a task whose attempt is over pending until then.
void delay_restart(State& state, Group& group, TaskIndex task, Time at, const std::string& plan) {
  TaskAttempt& attempt = group.attempt(task);
  attempt.restart.at = at;
  group.schedule.delayed.insert(task);
  state.set_state(group, task, TaskState::pending);
  const std::string message =
      (attempt.failure ? attempt.failure->message : "succeeded") + "; " + plan;
  state.context.log(group, task, "task_restarting", message);
  state.context.notice(group, group.task_name(task) + ": " + message);
}

}  // namespace

std::optional<TaskIndex> blamed_task(const Group& group) {
  const std::optional<Cause>& cause = group.run.attempt.cause;
  const std::optional<TaskSet> named = cause ? group.find_tasks(cause->task) : std::nullopt;
  return named ? std::optional{named->first()} : std::nullopt;
}

void choose_cause_anew(Group& group) {
  GroupRun& run = group.run;
  run.attempt.cause.reset();
  run.attempt.decided_at.reset();
  run.attempt.deciding_task.reset();
  run.attempt.first_failure.clear();
  for (TaskIndex index = 0; index < group.tasks.size(); ++index) {
    if (!group.tasks.is_written(index)) continue;
    const TaskAttempt& task = group.attempt(index);
    if (task.failure && !task.restart.retried &&
        !(run.attempt.decided_at && *run.attempt.decided_at <= task.failed_at)) {
      run.attempt.cause = task.failure;
      run.attempt.decided_at = run.attempt.first_failure_at = task.failed_at;
      run.attempt.first_failure = task.failure->task;
    } else if (!run.attempt.cause && group.tasks[index].needs_another_try() &&
               group.spec_of(index).kind == TaskKind::job && !group.spec_of(index).is_extra) {
      run.attempt.cause = {.kind = CauseKind::interrupt,
                           .task = group.task_name(index),
                           .message = "it did not run to its end"};
    }
  }
}

void restart_task(State& state, Group& group, TaskIndex task, const std::string& reason) {
  TaskAttempt& attempt = group.attempt(task);
  if (group.tasks[task].is_removed) return;
  if (group.tasks[task].state == TaskState::pending && !attempt.restart.at) return;
  group.tasks[task].restarts = group.tasks[task].same_failures = 0;
  attempt.restart.interrupted = false;
  attempt.restart.retried = attempt.failure.has_value();
  if (!is_active(group.tasks[task].state)) {
    make_startable(state, group, task);
    return state.context.log(group, task, "task_restarting", reason);
  }
  attempt.restart.asked = true;
  attempt.restart.reason = reason;
  state.touch(group, task);
  // An outgoing attempt is stopped when its turn comes.
  if (!attempt.outgoing) stop_task(state, group, task, {});
}

Answer Lifecycle::restart(const Restart& request) {
  State& state = *state_;
  Group& group = state.groups.get(request.group);
  GroupRun& run = group.run;
  validate_text("request_id", request.request_id, kLongestName);
  const TaskSet selected = group.select(request.task);
  const bool is_whole = request.task.empty() && !request.failed_only;
  if (is_whole && run.attempt.restart_asked) return {group.id()};
  refuse_if_shared(group, "restart");
  if (!group.is_going()) throw too_late(group, "restart");
  std::vector<TaskIndex> tasks;
  for (const TaskIndex index : selected) {
    const Task& task = group.tasks[index];
    if (request.failed_only ? task.needs_another_try() : !task.is_removed) tasks.push_back(index);
  }
  if (tasks.empty() && !request.failed_only && !is_whole) {
    throw Refusal{
        Refusal::Code::wrong_state,
        fmt::format("nothing to restart: {} has been removed from {}", request.task, label(group))};
  }
  if (tasks.empty() && request.failed_only) {
    throw Refusal{Refusal::Code::wrong_state, "nothing to restart: none of those tasks of " +
                                                  label(group) + " has ended without succeeding"};
  }
  // While a group still goes on, only a process that could not be killed rules out restarts.
  if (run.restarts.ruled_out) {
    throw Refusal{Refusal::Code::wrong_state,
                  "cannot restart in " + label(group) +
                      ": one of its processes could not be killed; restart it once it has ended"};
  }
  run.restarts.last_request = request.request_id;
  state.touch(group);
  if (is_whole && run.state != GroupState::queued) {
    run.attempt.restart_asked = true;
    wind_down(state, group, state.now());
    return {group.id()};
  }
  std::for_each(tasks.rbegin(), tasks.rend(),
                [&](TaskIndex task) { restart_task(state, group, task); });
  const std::optional<TaskIndex> blamed = blamed_task(group);
  if (blamed && selected.contains(*blamed)) choose_cause_anew(group);
  return {group.id()};
}

bool schedule_restart(State& state, Group& group, TaskIndex task) {
  TaskAttempt& attempt = group.attempt(task);
  const TaskSpec& spec = group.spec_of(task);
  if (!group.is_going() || attempt.restart.interrupted || group.tasks[task].is_removed)
    return false;
  if (std::exchange(attempt.restart.asked, false)) {
    make_startable(state, group, task);
    state.context.log(group, task, "task_restarting", attempt.restart.reason);
    return true;
  }
  const Time ended_at = attempt.exit ? attempt.exit->at : state.now();
  const bool runs_again = spec.restart == RestartPolicy::always &&
                          attempt.outcome() == TaskState::succeeded &&
                          may_restart(group, task, ended_at);
  if (!attempt.restart.retried && !runs_again) return false;
  if (attempt.failure && spares_group(group, task) &&
      !may_restart(group, task, attempt.failed_at)) {
    if (spec.is_watched())
      delay_restart(state, group, task, Time::max(), "waiting for a change to its files");
    return spec.is_watched();
  }
  Duration delay = spec.restart_delay;
  if (!attempt.failure || !asks_again(group, *attempt.failure)) {
    group.tasks[task].restarts = restarts_in_a_row(group, task, ended_at);
    delay = restart_delay(spec, group.tasks[task].restarts++);
  }
  delay_restart(state, group, task, group.run.clock.at(state.now()) + delay,
                "restarting in " + common::format_duration(delay));
  return true;
}

void Lifecycle::on_files_changed(GroupId id, std::size_t spec_index, const FileChange& change) {
  State& state = *state_;
  Group& group = state.groups.get(id);
  const std::string reason = "as " + common::printable(change.path) + " has changed";
  std::vector<TaskIndex> tasks;
  for (const TaskIndex task : group.tasks_of(spec_index)) {
    if (has_missed_change(group, task, change.at)) tasks.push_back(task);
  }
  if (tasks.empty()) return;
  state.context.notice(group, group.task_specs[spec_index].name + ": restarting, " + reason);
  std::for_each(tasks.rbegin(), tasks.rend(),
                [&](TaskIndex task) { restart_task(state, group, task, reason); });
}

void Lifecycle::on_restart_due(GroupId id, TaskIndex task) {
  make_startable(*state_, state_->groups.get(id), task);
}

void Lifecycle::rule_out_restart(GroupId id) {
  Group& group = state_->groups.get(id);
  group.run.restarts.ruled_out = true;
  state_->touch(group);
}

void Lifecycle::skip_to_attempt(GroupId id, std::uint32_t number, std::uint32_t restarts) {
  Group& group = state_->groups.get(id);
  group.run.attempt.number = number;
  group.run.restarts.count = restarts;
  for (TaskIndex task = 0; task < group.tasks.size(); ++task) {
    group.attempt(task).number = number;
    state_->touch(group, task);
  }
}

void next_attempt(Task& task, WallTime now) {
  TaskAttempt& last = task.attempt;
  if (last.gone) {
    remember(task.earlier,
             {last.number, std::move(last.failure), last.started_at.value_or(now),
              last.exit ? last.exit->wall : now, last.usage.output_bytes},
             kMostOfTaskKept);
  }
  // The probes of all its attempts are numbered in one sequence, which names their files.
  last = {.number = last.number + 1,
          .readiness = {.probe = {.attempt = last.readiness.probe.attempt}}};
}

void restart_group(State& state, Group& group) {
  GroupRun& run = group.run;
  run.restarts.same_failures = run.attempt.restart_asked ? 0 : same_failures(group);
  const GroupAttempt last = std::exchange(run.attempt, {.number = run.attempt.number + 1});
  const bool is_again = !last.restart_asked && asks_again(group, *last.cause);
  if (!last.restart_asked && !is_again) ++run.restarts.count;
  remember(run.restarts.earlier, {last.number, last.cause, {}, state.context.wall()},
           kMostOfGroupKept);
  // The old ports stay taken until the new ones are chosen, so that those differ.
  const std::size_t lasting = std::min(group.spec.free_ports.size(), run.ports.size());
  std::vector<int>& stale = state.stale_ports[group.id()];
  stale.insert(stale.end(), run.ports.begin() + lasting, run.ports.end());
  run.ports.resize(lasting);
  for (TaskIndex index = 0; index < group.tasks.size(); ++index) {
    Task& task = group.tasks[index];
    if (task.is_removed) continue;
    next_attempt(task, state.context.wall());
    task.state = TaskState::pending;
    task.restarts = task.same_failures = 0;
  }
  // No count limits such restarts, so a task that always asks for one must not spin.
  for (TaskIndex task = 0; is_again && task < group.tasks.size(); ++task) {
    if (group.spec_of(task).again_on.empty() || group.tasks[task].is_removed) continue;
    group.attempt(task).restart.at = run.clock.at(state.now()) + group.spec_of(task).restart_delay;
  }
  group.index_tasks();
  for (TaskIndex task = 0; task < group.tasks.size(); ++task) state.touch(group, task);
  state.set_state(group, GroupState::running);
  if (!last.interruption.empty()) return interrupt_group(state, group, last.interruption, {});
  for (const std::string& note : last.notes) state.context.notice(group, note);
  const std::string message =
      fmt::format("attempt {}: {}", run.attempt.number,
                  last.restart_asked ? "on request" : describe(*last.cause));
  state.context.log(group, "group_restarting", message);
  state.context.notice(group, "restarting all tasks, " + message);
}

}  // namespace tether::core

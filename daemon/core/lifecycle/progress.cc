// Moves a group on from its start to its end, whatever event has made that possible.

#include "daemon/core/lifecycle/attempts.h"
#include "daemon/core/lifecycle/failures.h"
#include "daemon/core/lifecycle/notes.h"
#include "daemon/core/lifecycle/readiness.h"
#include "daemon/core/lifecycle/restarts.h"
#include "daemon/core/lifecycle/revisions.h"
#include "daemon/core/lifecycle/stopping.h"
#include "daemon/core/rules/deadlines.h"
#include "daemon/core/rules/nodes/verdict.h"
#include "daemon/core/rules/program.h"
#include "daemon/core/rules/ranking.h"
#include "daemon/core/rules/restart_policy.h"
#include "daemon/core/rules/watching.h"

namespace tether::core {
namespace {

// Asks for the ports that are missing.
bool has_ports(State& state, const Group& group) {
  const std::size_t missing = group.missing_ports();
  if (missing > 0 && state.awaiting_ports.insert(group.id()).second) {
    state.context.emit(AllocatePorts{group.id(), missing});
  }
  return missing == 0;
}

bool may_start_tasks(State& state, const Group& group) {
  const bool awaits_nodes = group.spec.rendezvous && group.run.attempt.nodes->master_port == 0;
  return !state.context.is_recovering() && has_deadlines(group) && has_ports(state, group) &&
         !awaits_nodes;
}

bool work_is_done(const Group& group) {
  if (group.members->has_opener || group.spec.rendezvous || group.run.counts.may_grow) return false;
  const bool has_jobs = group.schedule.has_jobs;
  const bool is_idle = has_jobs
                           ? group.schedule.unfinished_work == 0
                           : !group.schedule.has_empty_service && group.run.counts.pending == 0 &&
                                 group.active.empty() && group.members->all.empty();
  return is_idle && !awaits_another_run(group, has_jobs);
}

GroupState outcome_of(const GroupAttempt& attempt) {
  if (!attempt.cause) return GroupState::succeeded;
  const CauseKind kind = attempt.cause->kind;
  return kind == CauseKind::interrupt || kind == CauseKind::dependency ? GroupState::interrupted
                                                                       : GroupState::failed;
}

// Ends the group. Other groups, and its parent task, may have waited for that and now go on.
void end_group(State& state, Group& group, GroupState outcome) {
  state.set_state(group, outcome);
  for (Failure& failure : state.admission.release(group)) {
    fail_group(state, state.groups.get(failure.group), std::move(failure.cause), failure.at);
  }
  Group* parent = group.run.parent ? state.groups.find(group.run.parent->group) : nullptr;
  if (parent == nullptr) return;
  const TaskIndex task = group.run.parent->task;
  parent->children[task].erase(group.id());
  if (parent->children[task].empty()) parent->children.erase(task);
  finish_task(state, *parent, task);
}

// All tasks have ended, so no more evidence can come.
void rank_for_good(State& state, Group& group) {
  GroupAttempt& attempt = group.run.attempt;
  Cause cause = rank_failures(group);
  for (std::string& line : attempt.cause->evidence) {
    if (line.starts_with(kAfterwards)) cause.evidence.push_back(std::move(line));
  }
  attempt.cause = std::move(cause);
  attempt.deciding_task.reset();
  state.touch(group);
  if (attempt.outsiders_until)
    state.members.tell_to_stop(group, std::nullopt, *attempt.outsiders_until);
}

// True once report.json is written, or is not wanted.
bool write_report(State& state, Group& group) {
  const HelperJob& job = group.run.report;
  if (group.spec.log_dir.empty()) return true;
  if (job.attempt == 0 && !state.context.is_recovering()) {
    state.report_of(group).start(report_program(state.context.settings(), group));
  }
  return job.attempt > 0 && !job.is_running();
}

void on_report_written(State& state, Group& group, const std::optional<JobRunner::End>& ended) {
  if (ended && !ended->error.empty()) {
    fail_cleanup(state, group, "report.json was not written: " + ended->error);
  }
}

// For a group that is stopping, and whose tasks have all ended.
void close_group(State& state, Group& group) {
  GroupRun& run = group.run;
  if (run.stacks->job.is_running() || run.sampling->job.is_running() || awaits_verdict(group))
    return;
  if (std::ranges::any_of(*run.watchers, &HelperJob::is_running, &FileWatcher::job)) return;
  if (run.attempt.deciding_task) rank_for_good(state, group);
  if (!group.members->all.empty()) return;
  const bool restarts = will_restart(group);
  if (!state.resources.release_all(group, restarts)) return;
  if (restarts) return restart_group(state, group);
  if (awaits_cleanups(group)) return;
  if (!run.outcome) {
    note_attempts(group);
    note_input(group);
    run.outcome = outcome_of(run.attempt);
    run.ended_at = state.context.wall();
    state.touch(group);
  }
  if (!write_report(state, group) || !run.etcd->has_left_nothing()) return;
  // Again, since a report that was not written fails the group.
  run.outcome = run.state = outcome_of(run.attempt);
  state.context.log(group, "group_ended", run.attempt.cause ? describe(*run.attempt.cause) : "");
  end_group(state, group, run.state);
  state.context.emit(Ended{group.id()});
}

}  // namespace

void Lifecycle::start(GroupId id) {
  State& state = *state_;
  Group& group = state.groups.get(id);
  // If a loss of power took this back, the group would run a second time.
  if (!group.run.owner && !group.members->has_opener) state.context.require_sync();
  group.run.started_at = state.context.wall();
  if (group.spec.timeout) group.run.deadline = state.now() + *group.spec.timeout;
  state.set_state(group, GroupState::running);
  state.context.log(group, "group_started");
  state.resources.add_declared_cleanups(group);
}

void Lifecycle::advance(GroupId id) {
  State& state = *state_;
  Group& group = state.groups.get(id);
  const GroupRun& run = group.run;
  if (has_ended(run.state)) return;
  advance_revision(state, group);
  if (may_start_tasks(state, group)) start_tasks(state, group);
  if (const auto findings = state.watchdog.serve_requests(group)) on_stacks(id, *findings);
  stop_if_due(state, group);
  if (run.state != GroupState::queued && group.is_going() && work_is_done(group)) {
    // A new daemon dates this from the last job's exit, so that no later failure becomes the cause.
    const bool is_replay = group.schedule.has_jobs && state.context.is_recovering();
    wind_down(state, group,
              is_replay ? run.attempt.work_ended_at.value_or(state.now()) : state.now());
  }
  if (run.state == GroupState::stopping && group.active.empty()) close_group(state, group);
  if (!has_ended(run.state)) state.arm(group);
}

void Lifecycle::on_report(const AttemptReport& report) {
  State& state = *state_;
  Group& group = state.groups.get(report.key.group);
  if (report.key.role == Role::task) return on_task_report(state, group, report);
  if (report.key.role == Role::report) {
    return on_report_written(state, group, state.report_of(group).on_report(report));
  }
  const auto task = static_cast<TaskIndex>(report.key.index);
  if (const auto ended = state.probe_of(group, task).on_report(report)) {
    on_probe_end(state, group, task, ended->error, report);
    finish_task(state, group, task);
  }
}

void Lifecycle::on_report_overdue(GroupId id) {
  Group& group = state_->groups.get(id);
  on_report_written(*state_, group, state_->report_of(group).cut_short());
}

void Lifecycle::on_ports(const PortsAllocated& allocated) {
  State& state = *state_;
  if (state.awaiting_ports.erase(allocated.group) == 0) return;
  Group& group = state.groups.get(allocated.group);
  if (group.run.state >= GroupState::stopping) return;
  state.free_stale_ports(group.id());
  // A revision may have changed what is missing since these were asked for.
  std::vector<int>& ports = group.run.ports;
  for (const int port : allocated.ports) {
    if (group.missing_ports() == 0) break;
    const auto gap = std::ranges::find(ports, 0);
    (gap != ports.end() ? *gap : ports.emplace_back()) = port;
    state.ports.insert(port);
  }
  state.touch(group);
  if (allocated.error.empty()) return;
  fail_group(state, group, {.kind = CauseKind::spawn, .exit_code = 126, .message = allocated.error},
             state.now());
}

void Lifecycle::on_submission_failed(GroupId id) {
  State& state = *state_;
  Group& group = state.groups.get(id);
  while (!group.members->all.empty()) leave(group.members->all.begin()->first);
  if (has_ended(group.run.state)) return;
  // None of its tasks has been launched, and these orders call the launches off.
  for (const TaskIndex task : group.active) {
    state.context.emit(stop_order(group, task));
    state.probe_of(group, task).call_off();
  }
  state.resources.call_off(group);
  state.report_of(group).call_off();
  state.watchdog.call_off(group);
  if (group.run.state == GroupState::queued) state.admission.withdraw(group);
  end_group(state, group, GroupState::interrupted);
}

}  // namespace tether::core

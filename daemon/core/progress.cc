#include "daemon/core/progress.h"

#include "daemon/core/chores.h"
#include "daemon/core/failures.h"
#include "daemon/core/members.h"
#include "daemon/core/nodes.h"
#include "daemon/core/queues.h"
#include "daemon/core/ranking.h"
#include "daemon/core/resources.h"
#include "daemon/core/restarts.h"
#include "daemon/core/stacks.h"
#include "daemon/core/stopping.h"
#include "daemon/core/tasks.h"
#include "daemon/core/watchdog.h"

namespace tether::core {
namespace {

bool has_ports(State& state, Group& group) {
  const std::size_t missing = group.wanted_ports() - group.run.ports.size();
  if (missing > 0 && !std::exchange(group.awaiting_ports, true)) {
    state.effects.emplace_back(AllocatePorts{group.id(), missing});
  }
  return missing == 0;
}

bool work_is_done(const Group& group) {
  if (group.has_opener || group.spec.rendezvous) return false;
  if (group.has_jobs) return group.unfinished_work == 0;
  return group.run.counts.pending == 0 && group.active.empty() && group.members.empty();
}

GroupState outcome_of(const GroupRun& run) {
  if (!run.cause) return GroupState::succeeded;
  const CauseKind kind = run.cause->kind;
  return kind == CauseKind::interrupt || kind == CauseKind::dependency ? GroupState::interrupted
                                                                       : GroupState::failed;
}

void retire(State& state, Group& group, GroupState outcome) {
  state.set_state(group, outcome);
  vacate(state, group);
  Group* parent = group.run.parent ? state.find(group.run.parent->group) : nullptr;
  if (parent == nullptr) return;
  const TaskIndex task = group.run.parent->task;
  parent->children[task].erase(group.id());
  if (parent->children[task].empty()) parent->children.erase(task);
  finish_task(state, *parent, task);
}

void rank_for_good(State& state, Group& group) {
  GroupRun& run = group.run;
  Cause cause = rank_failures(group);
  for (std::string& line : run.cause->evidence) {
    if (line.starts_with(kAfterwards)) cause.evidence.push_back(std::move(line));
  }
  run.cause = std::move(cause);
  run.deciding_task.reset();
  state.touch(group);
  if (run.outsiders_until) tell_members(state, group, std::nullopt, *run.outsiders_until);
}

// True once report.json is written, or is not wanted.
bool write_report(State& state, Group& group) {
  if (group.spec.log_dir.empty()) return true;
  if (group.run.report.attempt == 0 && !state.recovering) start_chore(state, group, Role::report);
  return group.run.report.attempt > 0 && !group.run.report.is_running();
}

// For a group that is stopping, and whose tasks have all ended.
void close_group(State& state, Group& group) {
  GroupRun& run = group.run;
  if (run.stacks.is_running() || awaits_verdict(group)) return;
  if (run.deciding_task) rank_for_good(state, group);
  if (!group.members.empty()) return;
  const bool goes_again = will_restart(group);
  if (!release_resources(state, group, goes_again)) return;
  if (goes_again) return restart_group(state, group);
  if (!run.outcome) {
    run.outcome = outcome_of(run);
    run.ended_at = state.now.wall;
    state.touch(group);
  }
  if (!write_report(state, group)) return;
  run.state = *(run.outcome = outcome_of(run));
  state.log(group, "group_ended", run.cause ? describe(*run.cause) : "");
  retire(state, group, run.state);
  state.effects.emplace_back(Ended{group.id()});
}

void advance(State& state, Group& group) {
  const GroupRun& run = group.run;
  if (has_ended(run.state)) return;
  if (!state.recovering) {
    if (run.state == GroupState::queued && run.starts_at_once()) start_group(state, group);
    follow_peers(state, group);
    if (run.state == GroupState::running && !run.must_stop && has_ports(state, group) &&
        (!group.spec.rendezvous || run.round.master_port != 0)) {
      start_tasks(state, group);
    }
  }
  serve_alarms(state, group);
  stop_if_due(state, group);
  if (run.state != GroupState::queued && group.is_going() && work_is_done(group)) {
    const bool by_jobs = group.has_jobs && state.recovering && group.work_ended_at;
    wind_down(state, group, by_jobs ? *group.work_ended_at : state.now.time);
  }
  if (run.state == GroupState::stopping && group.active.empty()) close_group(state, group);
  if (!has_ended(run.state)) state.arm(group);
  if (group.spec.rendezvous) state.effects.emplace_back(ShareChanged{group.id()});
}

void fire(State& state, const Timers::Due& due) {
  const std::uint64_t index = due.key.index;
  if (due.key.kind == TimerKind::lease) return on_member_died(state, MemberId{index});
  Group& group = *state.find(due.key.group);
  const auto task = static_cast<TaskIndex>(index);
  switch (due.key.kind) {
    case TimerKind::group_timeout:
      return on_timeout(state, group, std::nullopt, due.at);
    case TimerKind::task_timeout:
      return on_timeout(state, group, task, due.at);
    case TimerKind::stall:
      return on_silence(state, group, std::nullopt, due.at);
    case TimerKind::heartbeat:
      return on_silence(state, group, task, due.at);
    case TimerKind::readiness:
      return on_never_ready(state, group, task, due.at);
    case TimerKind::guards:
      return on_guards_due(state, group, MemberId{index}, due.at);
    case TimerKind::settle:
      return on_settled(state, group);
    case TimerKind::outsiders:
      group.run.outsiders_until.reset();
      state.touch(group);
      return detach_members(state, group, std::nullopt);
    case TimerKind::unkillable:
      return on_unkillable(state, group, task);
    case TimerKind::restart:
      return on_restart_due(state, group, task);
    case TimerKind::cleanup:
      return cut_short(state, group, Role::cleanup, index);
    case TimerKind::report:
      return cut_short(state, group, Role::report, index);
    case TimerKind::probe:
      return cut_short(state, group, Role::probe, index);
    case TimerKind::stacks:
      return cut_short(state, group, Role::stacks, index);
    case TimerKind::lease:
      return;
  }
}

}  // namespace

void advance_groups(State& state) {
  for (;;) {
    if (!state.to_advance.empty()) {
      advance(state, *state.find(state.to_advance.extract(state.to_advance.begin()).value()));
    } else if (!state.recovering && std::exchange(state.may_admit, false)) {
      admit_groups(state);
    } else {
      return;
    }
  }
}

void on_report(State& state, const AttemptReport& report) {
  Group* group = state.find(report.key.group);
  if (report.gone && state.haunted_gpus.erase(report.key) > 0) {
    state.may_admit = true;
    if (group != nullptr) state.to_advance.insert(group->id());
  }
  if (group == nullptr) return;
  if (report.key.role == Role::task) {
    on_task_report(state, *group, report);
  } else {
    on_chore_report(state, *group, report);
  }
}

void on_ports(State& state, const PortsAllocated& allocated) {
  Group* group = state.find(allocated.group);
  if (group == nullptr || !std::exchange(group->awaiting_ports, false)) return;
  if (group->run.state >= GroupState::stopping) return;
  for (const int port : std::exchange(group->stale_ports, {})) state.ports.erase(port);
  state.ports.insert(allocated.ports.begin(), allocated.ports.end());
  group->run.ports.insert(group->run.ports.end(), allocated.ports.begin(), allocated.ports.end());
  state.touch(*group);
  if (allocated.error.empty()) return;
  fail_group(state, *group,
             {.kind = CauseKind::spawn, .exit_code = 126, .message = allocated.error},
             state.now.time);
}

void on_owner_died(State& state, GroupId id) {
  Group* group = state.find(id);
  if (group == nullptr || !group->run.owner) return;
  const ProcessId owner = *group->run.owner;
  interrupt_group(state, *group,
                  owner == kRemoteOwner
                      ? "the client that ran it from another host has gone"
                      : "the process that ran it (pid " + std::to_string(owner.pid) + ") has died",
                  {});
  for (const TaskIndex task : group->active) {
    state.effects.emplace_back(ReleaseOutput{group->attempt_of(task)});
  }
}

void on_submission_failed(State& state, GroupId id) {
  Group* group = state.find(id);
  if (group == nullptr) return;
  while (!group->members.empty()) leave(state, group->members.begin()->first);
  if (!has_ended(group->run.state)) {
    // None of its tasks has been launched, and these call the launches off.
    for (const TaskIndex task : group->active) state.effects.emplace_back(stop_order(*group, task));
    call_off_chores(state, *group);
    if (group->run.state == GroupState::queued) leave_line(state, *group);
    retire(state, *group, GroupState::interrupted);
  }
  if (group->spec.rendezvous) state.effects.emplace_back(ShareChanged{id});
  state.erase(id);
  state.changes.forget(id);
}

void fire_timers(State& state, Time until) {
  while (const std::optional<Timers::Due> due = state.timers.take_due(until)) {
    fire(state, *due);
    advance_groups(state);
  }
}

}  // namespace tether::core

#include "daemon/core/members.h"

#include "common/text.h"
#include "common/units.h"
#include "daemon/core/failures.h"
#include "daemon/core/locks.h"
#include "daemon/core/resources.h"
#include "daemon/core/stopping.h"
#include "daemon/core/validate.h"
#include "daemon/core/watchdog.h"

namespace tether::core {
namespace {

using Code = Refusal::Code;

Group* seat_of(State& state, const Member& member) {
  return member.group && !member.is_detached ? state.find(*member.group) : nullptr;
}

void log(State& state, const Group& group, const Member& member, std::string type,
         const std::string& detail = "") {
  std::string message = member.label() + (detail.empty() ? "" : ": " + detail);
  if (member.task) return state.log(group, *member.task, std::move(type), std::move(message));
  state.log(group, std::move(type), std::move(message));
}

Member& insert(State& state, Member added) {
  const MemberId id = added.id;
  Member& member = state.members[id] = std::move(added);
  ++state.loads[member.uid].members;
  if (!member.request_id.empty()) state.member_by_request[member.request_id] = id;
  if (Group* group = seat_of(state, member)) {
    group->members[id] = {member.name, member.processes.empty() ? ProcessId{} : member.processes[0],
                          member.task};
    group->members_in[member.task].insert(id);
    group->has_opener = group->has_opener || member.is_opener;
  }
  return member;
}

void unseat(State& state, Group& group, Member& member) {
  for (const ResourceId id : std::set{member.callbacks}) {
    end_resource(state, group, group.resources.at(id), "");
  }
  member.is_detached = true;
  state.touch(member);
  state.touch(group);
  state.timers.set({group.id(), TimerKind::guards, number(member.id)}, std::nullopt);
  group.members.erase(member.id);
  group.has_opener = group.has_opener && !member.is_opener;
  std::set<MemberId>& others = group.members_in.at(member.task);
  others.erase(member.id);
  if (!others.empty()) return;
  group.members_in.erase(member.task);
  if (member.task) signal_now(state, group, *member.task);
}

void remove(State& state, Member& member) {
  const MemberId id = member.id;
  if (Group* group = seat_of(state, member)) unseat(state, *group, member);
  drop_locks(state, member);
  state.timers.set({.kind = TimerKind::lease, .index = number(id)}, std::nullopt);
  --state.loads[member.uid].members;
  state.member_by_request.erase(member.request_id);
  state.touch(member);
  state.members.erase(id);
  state.effects.emplace_back(MemberChanged{id});
}

Cause reason_to_stop(const Group& group, std::optional<TaskIndex> task) {
  const GroupRun& run = group.run;
  if (run.cause && !group.is_going()) return *run.cause;
  const Task* own = task ? &group.tasks[*task] : nullptr;
  if (own != nullptr && own->failure) return *own->failure;
  if (own != nullptr && run.cause && run.cause->task == group.task_name(*task)) return *run.cause;
  const bool restarts = run.restart_asked || (own != nullptr && own->restart_asked);
  return {.kind = CauseKind::interrupt,
          .message = restarts           ? "it is being restarted"
                     : group.is_going() ? "its task is ending"
                                        : "the group's work is done"};
}

TaskIndex running_task(const Group& group, const Join& request) {
  const TaskIndex task = group.select(request.task).begin;
  const Task& current = group.tasks[task];
  if (group.task_name(task) != request.task) {
    throw Refusal{Code::invalid, common::in_quotes(request.task) + " names more than one task"};
  }
  if (!is_active(current.state) || current.gone ||
      (request.attempt != 0 && request.attempt != current.attempt)) {
    throw Refusal{Code::wrong_state,
                  "cannot join " + label(group) + ": its task " + request.task + " is not running"};
  }
  return task;
}

}  // namespace

void check_admission(State& state, const Member& member) {
  state.check_load(member.uid, {.members = 1});
  validate_label("the member's name", member.name, kLongestName);
  if (state.members.size() >= state.settings.limits.members) {
    throw Refusal{Code::over_limit, "there are " + std::to_string(state.members.size()) +
                                        " members, which is the limit; raise limits.members in "
                                        "tetherd.toml"};
  }
}

MemberId admit_member(State& state, Member member) {
  member.id = MemberId{state.counters.member++};
  // It outlives this host's loss of power, so its id must not be given out again.
  if (member.lease) state.changes.needs_sync = true;
  const Member& added = insert(state, std::move(member));
  state.touch(added);
  watch_member(state, added);
  if (Group* group = seat_of(state, added)) {
    log(state, *group, added, "member_joined");
    note_life(state, *group, state.now.time);
    state.touch(*group);
  }
  return added.id;
}

Answer join(State& state, Join request) {
  Member& member = request.member;
  if (const auto known = state.member_by_request.find(member.request_id);
      known != state.member_by_request.end()) {
    return {.member = known->second};
  }
  check_admission(state, member);
  if (!request.group) return {.member = admit_member(state, std::move(member))};
  Group& group = state.group(*request.group);
  const bool is_closing = group.run.state >= GroupState::stopping && group.active.empty();
  if (is_closing) throw too_late(group, "join");
  member.group = group.id();
  if (!request.task.empty()) member.task = running_task(group, request);
  member.task_name = request.task;
  const std::optional<TaskIndex> task = member.task;
  const MemberId id = admit_member(state, std::move(member));
  if (task && group.tasks[*task].kill_at) {
    tell_members(state, group, task, group.tasks[*task].signal_at.value_or(state.now.time));
  } else if (!task && group.run.state == GroupState::stopping) {
    stop_outsiders(state, group);
  }
  return {.group = group.id(), .member = id};
}

void leave(State& state, MemberId id) {
  const auto found = state.members.find(id);
  if (found == state.members.end()) return;
  if (Group* group = seat_of(state, found->second))
    log(state, *group, found->second, "member_left");
  remove(state, found->second);
}

void renew(State& state, const Renew& request) {
  const Member& member = state.member(request.member);
  if (member.lease) {
    state.timers.set({.kind = TimerKind::lease, .index = number(member.id)},
                     state.now.time + *member.lease);
  }
  Group* group = seat_of(state, member);
  if (group != nullptr && request.beat) note_life(state, *group, state.now.time);
}

void report_failure(State& state, const ReportFailure& request) {
  const Member& member = state.member(request.member);
  if (!member.group) throw Refusal{Code::invalid, "a member with no group has nothing to fail"};
  Group* group = seat_of(state, member);
  if (group == nullptr) return;
  if (member.task) return on_reported(state, *group, *member.task, request.failure);
  log(state, *group, member, "member_failed", request.failure.symptom.message);
  Cause cause = cause_of(request.failure);
  cause.evidence.push_back("reported by the member " + member.label());
  fail_group(state, *group, std::move(cause), request.failure.at);
}

void on_member_died(State& state, MemberId id) {
  const auto found = state.members.find(id);
  if (found == state.members.end()) return;
  Member& member = found->second;
  Group* group = seat_of(state, member);
  const bool fails_group = group != nullptr && !member.task && !member.stop;
  const std::string message =
      "the member " + member.label() +
      (member.lease ? " has not been heard from for " + common::format_duration(*member.lease)
                    : " died without leaving");
  if (group != nullptr) log(state, *group, member, "member_died");
  remove(state, member);
  if (fails_group) {
    fail_group(state, *group, {.kind = CauseKind::lost, .message = message}, state.now.time);
  }
}

bool tell_members(State& state, Group& group, std::optional<TaskIndex> task, Time by) {
  const auto seated = group.members_in.find(task);
  if (seated == group.members_in.end()) return false;
  const Cause cause = reason_to_stop(group, task);
  for (const MemberId id : seated->second) {
    Member& member = state.members.at(id);
    member.stop = cause;
    member.stop_by = by;
    state.touch(member);
    state.effects.emplace_back(MemberChanged{id});
  }
  // Only now, so that no waiter gets a lock because another that is told with it gave up its turn.
  drop_waits(state, seated->second);
  return true;
}

void detach_members(State& state, Group& group, std::optional<TaskIndex> task) {
  if (!tell_members(state, group, task, state.now.time)) return;
  for (const MemberId id : std::set{group.members_in.at(task)}) {
    unseat(state, group, state.members.at(id));
  }
}

void restore_member(State& state, Member member) {
  // Its group may never have been stored.
  if (member.group && state.find(*member.group) == nullptr) member.is_detached = true;
  restore_locks(state, insert(state, std::move(member)));
}

void watch_member(State& state, const Member& member) {
  if (member.lease) return renew(state, {member.id});
  state.effects.emplace_back(WatchMember{member.id, member.processes});
  if (member.guards && !member.is_detached) state.effects.emplace_back(ReadGuards{member.id});
}

}  // namespace tether::core

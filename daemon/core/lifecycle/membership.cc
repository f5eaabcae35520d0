#include "daemon/core/lifecycle/membership.h"

#include <fmt/format.h>

#include "common/text.h"
#include "common/units.h"
#include "daemon/core/lifecycle/failures.h"
#include "daemon/core/lifecycle/stopping.h"

namespace tether::core {
namespace {

Group* group_of(State& state, const Member& member) {
  return state.members.group_of(member) != nullptr ? state.groups.find(*member.group) : nullptr;
}

void remove_member(State& state, const Member& member, const char* event) {
  if (Group* group = group_of(state, member)) {
    state.members.log(member, event);
    detach_member(state, *group, member);
  }
  state.members.remove(member.id);
}

TaskIndex running_task(const Group& group, const Join& request) {
  const TaskIndex task = group.select(request.task).first();
  if (group.task_name(task) != request.task) {
    throw Refusal{Refusal::Code::invalid,
                  common::in_quotes(request.task) + " names more than one task"};
  }
  const TaskAttempt& attempt = group.attempt(task);
  if (!group.active.contains(task) || attempt.gone ||
      (request.attempt != 0 && request.attempt != attempt.number)) {
    throw Refusal{
        Refusal::Code::wrong_state,
        fmt::format("cannot join {}: its task {} is not running", label(group), request.task)};
  }
  return task;
}

}  // namespace

MemberId add_member(State& state, Group& group, Member member) {
  member.group = group.id();
  state.watchdog.note_life(group, state.now());
  return state.members.add(std::move(member));
}

Answer Lifecycle::join(Join request) {
  State& state = *state_;
  Member& member = request.member;
  if (const Member* known = state.members.find_request(member.request_id))
    return {.member = known->id};
  state.members.check_room(member);
  if (!request.group) return {.member = state.members.add(std::move(member))};
  Group& group = state.groups.get(*request.group);
  if (group.run.state >= GroupState::stopping && group.active.empty())
    throw too_late(group, "join");
  if (!request.task.empty()) member.task = running_task(group, request);
  member.task_name = request.task;
  const std::optional<TaskIndex> task = member.task;
  const MemberId id = add_member(state, group, std::move(member));
  // One that comes during a stop is told of it at once.
  if (task && group.attempt(*task).stop.kill_at) {
    state.members.tell_to_stop(group, task,
                               group.attempt(*task).stop.signal_at.value_or(state.now()));
  } else if (!task && group.run.state == GroupState::stopping) {
    stop_outsiders(state, group);
  }
  return {.group = group.id(), .member = id};
}

void Lifecycle::leave(MemberId id) {
  const Member* member = state_->members.find(id);
  if (member == nullptr) return;
  if (const Group* group = group_of(*state_, *member)) {
    state_->resources.withdraw_callbacks(*group, id);
  }
  remove_member(*state_, *member, "member_left");
}

void Lifecycle::report_failure(const ReportFailure& request) {
  State& state = *state_;
  const Member& member = state.members.get(request.member);
  if (!member.group) {
    throw Refusal{Refusal::Code::invalid, "a member with no group has nothing to fail"};
  }
  Group* group = group_of(state, member);
  if (group == nullptr) return;
  if (member.task) return on_reported(state, *group, *member.task, request.failure);
  state.members.log(member, "member_failed", request.failure.symptom.message);
  Cause cause = cause_of(request.failure);
  cause.evidence.push_back("reported by the member " + member.label());
  fail_group(state, *group, std::move(cause), request.failure.at);
}

void Lifecycle::on_member_died(MemberId id) {
  State& state = *state_;
  const Member* member = state.members.find(id);
  if (member == nullptr) return;
  // A member in a task is judged by that task's exit, and one that was told to stop may die.
  Group* failed = !member->task && !member->stop ? group_of(state, *member) : nullptr;
  const std::string message = fmt::format(
      "the member {} {}", member->label(),
      member->lease ? "has not been heard from for " + common::format_duration(*member->lease)
                    : "died without leaving");
  remove_member(state, *member, "member_died");
  if (failed != nullptr) {
    fail_group(state, *failed, {.kind = CauseKind::lost, .message = message}, state.now());
  }
}

void Lifecycle::on_outsiders_overdue(GroupId id) {
  Group& group = state_->groups.get(id);
  group.run.attempt.outsiders_until.reset();
  state_->touch(group);
  detach_members(*state_, group, std::nullopt);
}

}  // namespace tether::core

// Members joining, being told to stop, and going.
#pragma once

#include <optional>

#include "daemon/core/core.h"
#include "daemon/core/state.h"

namespace tether::core {

Answer join(State& state, Join request);
void leave(State& state, MemberId id);
void renew(State& state, const Renew& request);
void report_failure(State& state, const ReportFailure& request);
void on_member_died(State& state, MemberId id);

// Throws Refusal unless there is room for such a member.
void check_admission(State& state, const Member& member);
// Gives it an id and, if it names a group, a seat there.
MemberId admit_member(State& state, Member member);

// Tells the members in a task, or with no task those from outside, to stop by then. Returns whether
// there are any.
bool tell_members(State& state, Group& group, std::optional<TaskIndex> task, Time by);
// The task or the group goes on without them.
void detach_members(State& state, Group& group, std::optional<TaskIndex> task);

// For a new daemon.
void restore_member(State& state, Member member);
void watch_member(State& state, const Member& member);

}  // namespace tether::core

// Deciding how a group ends, and bringing that about.
#pragma once

#include <string>

#include "daemon/core/lifecycle/state.h"

namespace tether::core {

// Records a failure or an interrupt that happened at `at`. The earliest one is the group's cause.
// Returns whether this one is.
bool set_cause(State& state, Group& group, Cause cause, Time at);

// Records that the group cannot succeed, without stopping it. Any call of set_cause, earlier or
// later, outranks this.
void set_fallback_cause(State& state, Group& group, Cause cause);

// On what is stopping already, each of these can only bring SIGKILL forward.
void interrupt_group(State& state, Group& group, const std::string& reason, StopDeadline deadline);
void interrupt_task(State& state, Group& group, TaskIndex task, const std::string& reason,
                    StopDeadline deadline);
// Stops dependents before what they depend on.
void stop_group(State& state, Group& group, StopDeadline deadline);
void stop_task(State& state, Group& group, TaskIndex task, StopDeadline deadline);

// Stops a group that has not failed. A failure after `at` does not become its cause.
void wind_down(State& state, Group& group, Time at);

// For a group that is stopping: works out afresh whose turn it is, and stops those.
void stop_in_order(State& state, Group& group);
// For a task that has ended during a stop: stops the tasks whose turn that makes it.
void stop_next(State& state, Group& group, TaskIndex ended);

// Tells the members from outside to stop, and gives them a grace to leave in.
void stop_outsiders(State& state, Group& group);

// Interrupts the groups that the task has started.
void stop_children(State& state, Group& group, TaskIndex task);

// Takes a member off the group's list. If it was its task's last, the task's stop signal need wait
// no longer.
void detach_member(State& state, Group& group, const Member& member);
// The task, or with none the group, goes on without the members that have not left.
void detach_members(State& state, Group& group, std::optional<TaskIndex> task);

// Ends a pending task. One that was waiting to be restarted keeps its last attempt's outcome.
void call_off(State& state, Group& group, TaskIndex task, const std::string& reason);

// How the task's attempt is to be stopped: as the spec says that it was started with.
TaskAttempt::Outgoing stop_rules(const Group& group, TaskIndex task);
// The order that carries out a task's stop.
Stop stop_order(const Group& group, TaskIndex task);

}  // namespace tether::core

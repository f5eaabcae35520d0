// Deciding how a group ends, and bringing that about.
#pragma once

#include <string>

#include "daemon/core/state.h"

namespace tether::core {

// Begins the evidence of what went wrong after the cause.
inline constexpr std::string_view kAfterwards = "afterwards: ";

// Follows the name of a task that missed a deadline only because it waited for another.
inline constexpr std::string_view kLateButAlike =
    " was the first to be late, but waits like the others";

// Records a failure or an interrupt that happened at `at`. The earliest one is the group's cause.
// Returns whether this one is.
bool blame(State& state, Group& group, Cause cause, Time at);

// Records that the group cannot succeed. Any failure or interrupt of the whole outranks this.
void spoil(State& state, Group& group, Cause cause);

// Each of these is fine on what is already stopping, which it can only hurry, or has ended.
void interrupt_group(State& state, Group& group, const std::string& reason, Haste haste);
void interrupt_task(State& state, Group& group, TaskIndex task, const std::string& reason,
                    Haste haste);
// Stops dependents before what they depend on.
void stop_group(State& state, Group& group, Haste haste);
void stop_task(State& state, Group& group, TaskIndex task, Haste haste);

// Stops a group that has not failed: no failure after `at` is its concern.
void wind_down(State& state, Group& group, Time at);

// For a group that is stopping: works out afresh whose turn it is, and stops those.
void stop_in_order(State& state, Group& group);
// The same, when only this task has ended since.
void stop_next(State& state, Group& group, TaskIndex ended);

// Tells the members from outside, and gives them a grace to leave in.
void stop_outsiders(State& state, Group& group);

// Interrupts the groups that the task has started.
void stop_children(State& state, Group& group, TaskIndex task);

// The task's members have left, so its stop signal need wait no longer.
void signal_now(State& state, Group& group, TaskIndex task);

// Ends a pending task. One that was waiting to be restarted keeps its last attempt's outcome.
void call_off(State& state, Group& group, TaskIndex task, const std::string& reason);

// The order that carries out a task's stop.
Stop stop_order(const Group& group, TaskIndex task);

}  // namespace tether::core

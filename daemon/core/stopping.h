// Deciding how a group ends, and bringing that about.
#pragma once

#include <string>

#include "daemon/core/state.h"

namespace tether::core {

// Records a failure or an interrupt that happened at `at`. The earliest one is the group's cause.
void blame(State& state, Group& group, Cause cause, Time at);

// Records that the group cannot succeed. Any failure or interrupt of the whole outranks this.
void spoil(State& state, Group& group, Cause cause);

// Fails a task that is running, and stops the group unless that is to keep going.
void fail_task(State& state, Group& group, TaskIndex task, Cause cause, Time at);

// Each of these is fine on what is already stopping, which it can only hurry, or has ended.
void interrupt_group(State& state, Group& group, const std::string& reason, Haste haste);
void interrupt_task(State& state, Group& group, TaskIndex task, const std::string& reason,
                    Haste haste);
void stop_group(State& state, Group& group, Haste haste);
void stop_task(State& state, Group& group, TaskIndex task, Haste haste);

// Interrupts the groups that the task has started.
void stop_children(State& state, Group& group, TaskIndex task);

// The order that carries out a task's stop.
Stop stop_order(const Group& group, TaskIndex task);

}  // namespace tether::core

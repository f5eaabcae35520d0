// What a failure does to its group, and when.
#pragma once

#include "daemon/core/events.h"
#include "daemon/core/state.h"

namespace tether::core {

// Fails a task that is active. Unless it is to be restarted, that fails the group, and stops it
// unless it is to keep going. The task itself is not stopped.
void fail_task(State& state, Group& group, TaskIndex task, Cause cause, Time at);

// For a failure that is no task's.
void fail_group(State& state, Group& group, Cause cause, Time at);

// The task's first process has exited, and nobody had asked it to.
void judge_exit(State& state, Group& group, TaskIndex task, bool killed_for_memory);

// One of the task's processes says that it has failed.
void on_reported(State& state, Group& group, TaskIndex task, const Reported& reported);
Cause cause_of(const Reported& reported);

// The culprit has had its time to show itself.
void on_settled(State& state, Group& group);

// Stops a group that has failed, unless it waits for a culprit or for stacks.
void stop_if_due(State& state, Group& group);

}  // namespace tether::core

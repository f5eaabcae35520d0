// What a failure does to its group, and when.
#pragma once

#include "daemon/core/lifecycle/state.h"

namespace tether::core {

// Fails a task that is active. Unless it is to be restarted, that fails the group, and stops it
// unless it is to keep going. The task itself is not stopped.
void fail_task(State& state, Group& group, TaskIndex task, Cause cause, Time at);

// For a failure that is no task's.
void fail_group(State& state, Group& group, Cause cause, Time at);

// Records a clean-up that failed, which fails a group that would have succeeded.
void fail_cleanup(State& state, Group& group, const std::string& message);

// The task's first process has exited, and nobody had asked it to.
void judge_exit(State& state, Group& group, TaskIndex task, const AttemptReport& report);

// One of the task's processes says that it has failed.
void on_reported(State& state, Group& group, TaskIndex task, const Reported& reported);
Cause cause_of(const Reported& reported);

// Stops a group that has failed, unless it waits for a culprit or for stacks.
void stop_if_due(State& state, Group& group);

}  // namespace tether::core

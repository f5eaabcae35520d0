// Starting tasks and groups again.
#pragma once

#include "daemon/core/lifecycle/state.h"

namespace tether::core {

// For a task whose attempt is over: makes it pending again if it is to be restarted.
bool schedule_restart(State& state, Group& group, TaskIndex task);

// Replaces the task's attempt with the next. One that has run is kept as a PastAttempt.
void next_attempt(Task& task, WallTime now);

// For a group whose tasks have all ended.
void restart_group(State& state, Group& group);

}  // namespace tether::core

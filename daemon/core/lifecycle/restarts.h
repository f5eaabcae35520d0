// Starting tasks and groups again.
#pragma once

#include "daemon/core/lifecycle/state.h"

namespace tether::core {

// Starts the task again, after stopping it if it is active.
void restart_task(State& state, Group& group, TaskIndex task,
                  const std::string& reason = "on request");

// The task that the group's cause names, if any.
std::optional<TaskIndex> blamed_task(const Group& group);
// For a group whose cause was a task that has since got another chance, or been removed.
void choose_cause_anew(Group& group);

// For a task whose attempt is over: makes it pending again if it is to be restarted.
bool schedule_restart(State& state, Group& group, TaskIndex task);

// Replaces the task's attempt with the next. One that has run is kept as a PastAttempt.
void next_attempt(Task& task, WallTime now);

// For a group whose tasks have all ended.
void restart_group(State& state, Group& group);

}  // namespace tether::core

// An attempt of a task, from its launch to its outcome.
#pragma once

#include "daemon/core/lifecycle/state.h"

namespace tether::core {

// Launches pending tasks, as many as the group allows.
void start_tasks(State& state, Group& group);

void on_task_report(State& state, Group& group, const AttemptReport& report);

// For a task that was running when the machine went down.
void lose_task(State& state, Group& group, TaskIndex task);

// Gives the task its outcome, or has it restarted, if its processes, its probe and the groups that
// it started are all gone.
void finish_task(State& state, Group& group, TaskIndex task);

}  // namespace tether::core

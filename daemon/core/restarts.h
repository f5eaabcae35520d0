// Starting tasks and groups again.
#pragma once

#include <string>

#include "daemon/core/core.h"
#include "daemon/core/state.h"

namespace tether::core {

Answer restart(State& state, const Restart& request);

// Whether the task's policy allows one more attempt after one that ends at `at`.
bool may_restart(const Group& group, TaskIndex task, Time at);

// For a task whose attempt is over: makes it pending again if it is to be restarted.
bool schedule_restart(State& state, Group& group, TaskIndex task);
void on_restart_due(State& state, Group& group, TaskIndex task);

// Sets aside what is left of the task's last attempt, if it has had one.
void begin_attempt(Task& task, WallTime now);

// For a group whose tasks have all ended.
bool will_restart(const Group& group);
void restart_group(State& state, Group& group);

bool is_worth_a_restart(const Cause& cause);

}  // namespace tether::core

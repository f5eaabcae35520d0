// How a task that is added later fits into its group.
#pragma once

#include "daemon/core/model/group.h"

namespace tether::core {

// Whether the group goes on until somebody stops it, as a stack of services does.
bool runs_until_stopped(const Group& group);

// Gives the task those of the group's variables that its own surroundings lack.
void inherit_variables(TaskSpec& added, const Group& group);

}  // namespace tether::core

// Whether a task or a group is started again, and after how long.
#pragma once

#include "daemon/core/model/group.h"

namespace tether::core {

// How many restarts count against the task's limit, once an attempt has ended at `at`.
std::uint32_t restarts_in_a_row(const Group& group, TaskIndex task, Time at);

// Whether the task's policy allows one more attempt after one that ends at `at`.
bool may_restart(const Group& group, TaskIndex task, Time at);

// The delay doubles with each restart in a row, up to a minute.
Duration restart_delay(const TaskSpec& spec, std::uint32_t restarts);

// Whether another attempt of a group could do better than one that ended for this cause.
bool is_worth_a_restart(const Cause& cause);

// For a group whose tasks have all ended.
bool will_restart(const Group& group);

}  // namespace tether::core

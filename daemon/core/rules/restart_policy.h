// Whether a task or a group is started again, and after how long.
#pragma once

#include "daemon/core/model/group.h"

namespace tether::core {

// How many restarts count against the task's limit, once an attempt has ended at `at`.
std::uint32_t restarts_in_a_row(const Group& group, TaskIndex task, Time at);

// Whether the task's policy allows one more attempt after one that ends at `at`.
bool may_restart(const Group& group, TaskIndex task, Time at);

// Whether the task's failure leaves its group alone even if its policy allows no more attempts: it
// waits for its files to change, or it is an extra one.
bool spares_group(const Group& group, TaskIndex task);

// The delay doubles with each restart in a row, up to a minute.
Duration restart_delay(const TaskSpec& spec, std::uint32_t restarts);

// Whether that exit code means "run me again".
bool asks_again(const TaskSpec& spec, std::optional<int> exit_code);
// Whether the cause is such an exit, of a task on this node or on another.
bool asks_again(const Group& group, const Cause& cause);
// Whether such an exit starts only this task again, and not its whole group.
bool runs_again_alone(const Group& group, TaskIndex task);

// How many attempts in a row have failed alike, the present one included. 0 if it has not failed.
std::uint32_t same_failures(const Group& group);
// The same for a task whose failure, at `at`, Task::same_failures does not count yet.
std::uint32_t same_failures(const Group& group, TaskIndex task, Time at);
bool is_too_often(const GroupSpec& spec, std::uint32_t same_failures);

// Whether the group's policy allows one more attempt after one that has ended for this cause.
bool may_restart(const Group& group, const Cause& cause);

// Whether another attempt of a group could do better than one that ended for this cause.
bool is_worth_a_restart(const Cause& cause);

// For a group whose tasks have all ended.
bool will_restart(const Group& group);

}  // namespace tether::core

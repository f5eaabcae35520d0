// When each thing is due, on the monotonic clock, as far as it follows from a group's state.
// Nothing is due while the group is paused.
#pragma once

#include <optional>

#include "daemon/core/group.h"

namespace tether::core {

std::optional<Time> timeout_deadline(const Group& group);
std::optional<Time> timeout_deadline(const Group& group, TaskIndex task);
std::optional<Time> restart_deadline(const Group& group, TaskIndex task);
std::optional<Time> readiness_deadline(const Group& group, TaskIndex task);

// These two may be too early, since keepers tell of signs of life with a delay.
std::optional<Time> stall_deadline(const Group& group);
std::optional<Time> heartbeat_deadline(const Group& group, TaskIndex task);

}  // namespace tether::core

// When each deadline of a group is due, on the monotonic clock.
// Nothing is due while the group is paused.
#pragma once

#include <optional>

#include "daemon/core/model/group.h"

namespace tether::core {

// A timer that is later than this shows that the daemon stood still, and perhaps the whole machine.
inline constexpr Duration kHeldUp = std::chrono::seconds{1};

// Whether the group runs, and is neither paused nor about to stop.
bool has_deadlines(const Group& group);

// How long the task may run: its `timeout`, or what its `timeout_percent` now comes to if less.
std::optional<Duration> time_limit(const Group& group, TaskIndex task);

std::optional<Time> timeout_deadline(const Group& group);
std::optional<Time> timeout_deadline(const Group& group, TaskIndex task);
std::optional<Time> restart_deadline(const Group& group, TaskIndex task);
std::optional<Time> readiness_deadline(const Group& group, TaskIndex task);

// No group is called stuck sooner than this after it last moved.
Duration least_wait(const GroupSpec& spec);

// These two may be too early, since keepers tell of signs of life with a delay.
std::optional<Time> stall_deadline(const Group& group);
std::optional<Time> heartbeat_deadline(const Group& group, TaskIndex task);

}  // namespace tether::core

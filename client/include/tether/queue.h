// Queues, which bound how many groups run at once. A queue is made at its first use, with one slot.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tether/status.h"

namespace tether {

// Changes to a queue. An empty field keeps its present value.
struct QueueOptions {
  std::optional<unsigned> slots{};  // At least 1. To lower it stops no group.
  std::optional<bool> paused{};
};

struct QueueStatus {
  std::string name{};
  unsigned slots = 0;    // So many of its groups may run at once.
  bool paused = false;   // It starts no more groups. Those that run go on.
  unsigned running = 0;  // Its groups that hold a slot.
  unsigned queued = 0;   // Those that have yet to start.
};

struct InterruptQueueOptions {
  std::optional<Duration> grace{};  // As in InterruptOptions.
  bool force = false;
  bool all_users = false;  // For an admin. Default: only the caller's own groups.
};

struct InterruptedQueue {
  std::vector<GroupId> groups{};  // Those that are being stopped, oldest first.
  unsigned others = 0;            // How many live groups of other users were left alone.
};

}  // namespace tether

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/core/model/types.h"

namespace tether::core {

struct QueueSettings {
  std::uint32_t slots = 1;
  bool paused = false;
};

// Only its settings are stored.
struct Queue : QueueSettings {
  std::uint32_t running = 0;
  std::uint32_t queued = 0;
};

// What a group needs before it may start, and what it holds until it ends.
struct Placement {
  std::string queue;
  int priority = 0;
  std::vector<GroupId> awaited;  // Groups that have yet to succeed.
  std::uint32_t wanted_gpus = 0;
  std::vector<std::string> gpus;
  bool holds_slot = false;
  bool queue_is_paused = false;  // Not stored.
};

}  // namespace tether::core

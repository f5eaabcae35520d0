#pragma once

#include <compare>
#include <cstdint>
#include <set>

#include "daemon/core/types.h"

namespace tether::core {

struct QueueSettings {
  std::uint32_t slots = 1;
  bool paused = false;
};

// A place in line. The lesser goes first.
struct Turn {
  std::int64_t less_priority = 0;
  GroupId group{};

  auto operator<=>(const Turn&) const = default;
};

// Only its settings are stored.
struct Queue : QueueSettings {
  std::uint32_t running = 0;
  std::uint32_t queued = 0;
  std::set<Turn> line;  // Those of the queued that wait for no other group.
};

}  // namespace tether::core

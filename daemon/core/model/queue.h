#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/model/types.h"

namespace tether::core {

struct QueueSettings {
  std::uint32_t slots = 1;
  bool paused = false;

  // Whether they are those of a queue that has only been used.
  bool are_first() const { return slots == 1 && !paused; }
};

// Only its settings are stored.
struct Queue : QueueSettings {
  std::uint32_t running = 0;
  std::uint32_t queued = 0;
};

// Throws Refusal if there is no queue of that name.
const Queue& find_queue(const std::map<std::string, Queue>& queues, const std::string& name);

// What to tell someone who is about to submit a group to `name`, if that will create the queue.
// Else nothing.
std::string new_queue_warning(const std::map<std::string, Queue>& queues, const std::string& name);

// What a group needs before it may start, and what it holds until it ends.
struct Placement {
  std::string queue;
  int priority = 0;
  std::vector<GroupId> awaited;      // Groups that have yet to succeed.
  std::optional<WallTime> start_at;  // Cleared once that time has come.
  std::uint32_t wanted_gpus = 0;
  std::vector<std::string> gpus;
  bool holds_slot = false;
  bool queue_is_paused = false;  // Not stored.
};

}  // namespace tether::core

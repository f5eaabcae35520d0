// What the core knows about stacks. The frames themselves are the output of tether-stacks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/model/task.h"

namespace tether::core {

// How surely a task waits for another. The later in this list, the less it is to blame.
enum class Waiting : std::uint8_t { stopped, no, channel, collective };

// Where a task is, going by its stacks.
struct Place {
  std::string summary;  // "load_batch (train.py:31)"
  Waiting waiting = Waiting::no;
  // False if it lacks frames that the others may have. To differ from them then means nothing.
  bool is_known = false;
  // Equal for tasks whose leading processes have equal main threads. It leaves out what varies
  // among ranks that wait in the same call.
  std::string key;
  // The same over all threads of all processes, and how many those are. Empty if some are missing.
  std::string full_key;
  std::size_t threads = 0;
};

struct StackSummary {
  std::string task;
  Place place;
};

// A reason to take stacks.
struct StackRequest {
  // `settled`: a victim has failed, and no culprit has shown itself in time.
  enum class Kind { by_user, warning, timeout, stall, settled };

  Kind kind = Kind::by_user;
  std::optional<TaskRange> tasks;    // None: the whole group, and its members from outside.
  std::optional<TaskIndex> accused;  // It has failed, and is stopped once the stacks are taken.
  std::string reason;
  Time at;
  Duration period{};  // For a stall: how long the silence has lasted.

  // Whether the stop that follows the failure must wait for these stacks.
  bool holds_stop() const { return kind > Kind::warning; }
};

// Stacks that are kept with a group.
struct StoredStacks {
  std::uint32_t job = 0;  // The attempt of the helper job whose output they are.
  WallTime time;
  std::string reason;
};

struct GroupStacks {
  HelperJob job;
  std::vector<StoredStacks> stored;

  // `stored`, without those that are still being taken.
  std::vector<StoredStacks> finished() const {
    std::vector<StoredStacks> done = stored;
    if (job.is_running() && !done.empty() && done.back().job == job.attempt) done.pop_back();
    return done;
  }
};

}  // namespace tether::core

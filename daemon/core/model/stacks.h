// What the core knows of where tasks are: from one taking of their stacks, and from repeated
// samples. The frames themselves are the output of tether-stacks.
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
  // `stuck`: samples have named the cause already, and the stacks are only kept.
  enum class Kind { by_user, warning, timeout, stall, settled, stuck };

  Kind kind = Kind::by_user;
  std::optional<TaskSet> tasks;      // None: the whole group, and its members from outside.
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

// What a rank does while it makes no progress.
enum class Activity : std::uint8_t {
  stopped = 1,
  spins = 2,
  polls = 3,
  sleeps = 4,
  blocked = 5,
  asks = 6,    // It waits for an answer from outside the group.
  serves = 7,  // It waits for a client.
  waits = 8,   // For other ranks.
};

// Ranks that stand still in the same place.
struct StillRanks {
  std::vector<std::string> names;  // The first few.
  std::uint32_t count = 0;
  Activity activity = Activity::blocked;
  std::uint64_t place = 0;  // Equal for equal stacks, on any node.
  std::string summary;      // "read_shard (data.py:88)"
  bool in_collective = false;

  bool operator==(const StillRanks&) const = default;
};

// What tether-sampler has found on one node.
struct Standstill {
  Time since;
  Duration longest_wait{};        // That the ranks have come through.
  std::vector<StillRanks> ranks;  // All of them, or none if any has moved lately.

  bool operator==(const Standstill&) const = default;
};

// What users are told of a group that is stuck.
struct Stuck {
  std::string task;  // Empty if no one task is to blame.
  std::optional<std::uint32_t> rank;
  WallTime since;
  std::string summary;
  std::vector<std::string> evidence;
};

struct GroupSampling {
  HelperJob job;
  std::uint32_t failures = 0;  // Of that job.
  bool is_outdated = false;    // It is to be replaced, as when a task has started since.
  // When to start it, or to look for ranks that it would sample. Not stored.
  std::optional<Time> start_at;
  bool has_launcher = false;  // Ranks have been found inside a task.
  Duration longest_wait{};    // Over all attempts.
  Standstill standstill;

  std::optional<Stuck> stuck;
  Time still_since;  // Of `stuck`.
  std::uint32_t times_stuck = 0;
  std::optional<Time> stop_at;
};

}  // namespace tether::core

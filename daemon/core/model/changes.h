// What passes between the core and the store.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "daemon/core/model/group.h"
#include "daemon/core/model/member.h"
#include "daemon/core/model/queue.h"
#include "daemon/core/model/target.h"

namespace tether::core {

// One line of the history that users see. The store numbers it when it is committed.
struct LoggedEvent {
  std::uint64_t seq = 0;
  WallTime time;
  GroupId group{};
  std::string task;
  std::string type;
  std::string state;
  std::string message;
  std::uint32_t account = 0;
};

// The next number of each kind that must never be given out twice.
struct Counters {
  std::uint64_t group = 1;
  std::uint64_t resource = 1;
  std::uint64_t member = 1;
  std::uint64_t fence = 1;  // Fences are reserved many at a time, and this is past them all.

  bool operator==(const Counters&) const = default;
};

struct GroupChanges {
  std::optional<GroupSpec> spec;  // Only for a new group.
  GroupRun run;
  std::map<std::size_t, TaskSpec> task_specs;
  std::map<TaskIndex, Task> tasks;
  std::map<ResourceId, std::optional<Resource>> resources;  // Empty: delete the row.
  std::optional<GroupSpec> revised_spec;
  std::vector<AddedItems> items;
};

// Rows to be written together or not at all.
struct Changes {
  std::map<GroupId, GroupChanges> groups;
  std::map<MemberId, std::optional<Member>> members;
  std::map<std::string, std::optional<QueueSettings>> queues;
  std::vector<LoggedEvent> events;
  std::optional<Counters> counters;
  std::optional<std::string> boot_id;
  bool needs_sync = false;  // A promise depends on these surviving a loss of power.

  bool empty() const {
    return groups.empty() && members.empty() && queues.empty() && events.empty() && !counters &&
           !boot_id;
  }

  // Adds changes that were made after these.
  void merge(Changes later);

  // Takes out all that concerns a group that was never committed.
  void forget(GroupId group);
};

// All that a new daemon needs to go on.
struct Snapshot {
  std::vector<StoredGroup> live_groups;
  std::vector<Member> members;
  std::map<std::string, QueueSettings> queues;
  Counters counters;
  std::string boot_id;  // Empty in a new store.
};

}  // namespace tether::core

// A process that has joined a group, or that only takes locks.
#pragma once

#include <fmt/format.h>

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/core/model/cause.h"
#include "daemon/core/model/types.h"

namespace tether::core {

struct LockId {
  MemberId member{};
  std::uint64_t ticket = 0;

  auto operator<=>(const LockId&) const = default;
};

// One acquisition of a lock, granted or not.
struct Lock {
  LockId id;
  std::uint64_t thread = 0;
  std::string name;
  bool is_write = true;
  std::uint64_t fence = 0;  // 0 until it is granted.
  WallTime since;

  bool is_shared() const { return name == "shared" || name.starts_with("shared/"); }
};

// Where a member keeps its stall guards.
struct GuardTable {
  int fd = -1;
  Duration shortest{};
};

struct Guard {
  std::uint64_t serial = 0;
  std::string name;
  Time deadline;
  Duration duration{};
  bool only_warns = false;
};

struct Member {
  MemberId id{};
  std::string name;
  std::uint32_t uid = 0;             // Its Account::id.
  std::vector<ProcessId> processes;  // It is dead when all are. Its own is the first.
  std::optional<Duration> lease;     // In place of those, for one on another host.
  std::string request_id;

  std::optional<GroupId> group;
  std::optional<TaskIndex> task;
  std::string task_name;
  bool is_opener = false;
  bool is_detached = false;  // Its task or its group has ended without it.

  std::optional<Cause> stop;  // Set once it has been told to stop.
  Time stop_by;

  std::optional<GuardTable> guards;
  std::vector<std::uint64_t> expired_guards;
  std::vector<Lock> locks;  // Those that it holds.

  int pid() const { return processes.empty() ? 0 : processes[0].pid; }
  // "trainer (pid 4121)".
  std::string label() const {
    return processes.empty() ? name : fmt::format("{} (pid {})", name, pid());
  }
};

// What a group knows of one of its members.
struct MemberRef {
  std::string name;
  ProcessId process;
  std::optional<TaskIndex> task;  // None: it has joined from outside.
};

struct GroupMembers {
  std::map<MemberId, MemberRef> all;
  std::map<std::optional<TaskIndex>, std::set<MemberId>> by_task;
  bool has_opener = false;  // The member that made the group is still there, and keeps it open.
};

inline Refusal no_member(MemberId id) {
  return {Refusal::Code::not_found,
          fmt::format("member {} has left, or counts as dead", number(id))};
}

}  // namespace tether::core

// All that can happen to the core.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "daemon/core/changes.h"
#include "daemon/core/group.h"
#include "daemon/core/settings.h"
#include "daemon/core/spec.h"

namespace tether::core {

// A failure that a process has told of.
struct Reported {
  Symptom symptom;
  Time at;
};

// Requests from clients. Those that name a group are for one that is still in the core.

// Makes a member, or finds the one that this request id has made.
struct Join {
  Member member;  // Who it is. The core fills in the rest.
  std::optional<GroupId> group;
  std::string task;           // Empty: from outside.
  std::uint32_t attempt = 0;  // 0: the current one.
};

// A group that a new one comes after.
struct Prerequisite {
  GroupId id{};
  GroupState state{};  // As it is now.
};

struct Submit {
  GroupSpec spec;
  std::vector<TaskSpec> tasks;
  std::optional<ProcessId> owner;
  std::string parent;  // GROUP/TASK, or empty.
  std::vector<Prerequisite> after;
  std::optional<Member> opener;
};

struct AddTask {
  GroupId group{};
  TaskSpec task;
};

struct Interrupt {
  GroupId group{};
  std::string task;  // Empty: the whole group.
  std::string reason;
  std::optional<Duration> grace;
  bool force = false;
};

struct Signal {
  GroupId group{};
  std::string task;
  int signal = 0;
  bool all_processes = false;
};

struct Pause {
  GroupId group{};
  bool paused = true;
};

struct Restart {
  GroupId group{};
  std::string task;
  bool failed_only = false;
  std::string request_id;
};

// Answer::chore names the taking that will have them.
struct TakeStacks {
  GroupId group{};
  std::string task;
};

struct SetQueue {
  std::string name;
  std::optional<std::uint32_t> slots;
  std::optional<bool> paused;
};

struct Leave {
  MemberId member{};
};

struct Renew {
  MemberId member{};
  bool beat = false;
};

struct ReportFailure {
  MemberId member{};
  Reported failure;
};

struct WatchGuards {
  MemberId member{};
  GuardTable table;
};

struct AddResource {
  std::optional<MemberId> member;  // If set, `group` and `task` are its own.
  GroupId group{};
  std::string task;
  ResourceSpec spec;
  std::optional<Surroundings> surroundings;
  std::string request_id;
};

struct ReleaseResource {
  ResourceId id{};
  bool keep = false;
  std::string error;
};

// LockSettled follows, unless it is refused.
struct AcquireLock {
  Lock lock;
};

struct ReleaseLock {
  LockId id;
};

struct Reconfigure {
  Limits limits;
  std::vector<std::string> gpus;
};

// Interrupts every group, and refuses new ones from now on.
struct ShutDown {};

// News from the runtime.

struct SpawnFailure {
  std::string message;
  bool not_found = false;
};

// All that a keeper knows about its attempt. The same report may come again.
struct AttemptReport {
  AttemptKey key;
  std::optional<int> pid;
  Time started_at;
  WallTime started_wall;
  std::optional<SpawnFailure> spawn_failure;
  std::optional<Exit> exit;
  std::optional<Time> stopped_at;   // When a stop found its first process alive.
  bool stopped_with_group = false;  // As in that Stop.
  bool gone = false;  // With no spawn_failure, no exit and not lost: it was never started.
  bool lost = false;
  Usage usage;
  std::string last_line;  // Of a chore's output, if it failed.
  std::vector<std::string> survivors;
  ProcessId keeper;
  Pulse pulse;
  bool notified_ready = false;
  std::optional<std::string> status;
  std::optional<Reported> reported;
  Symptom symptom;                       // Of a task, with `exit`.
  bool killed_for_memory = false;        // The kernel killed one of its processes, says its cgroup.
  std::vector<std::string> error_lines;  // What tether-stacks has written to stderr.
};

// The keepers have said all that they knew at `asked_at`, or will not answer.
struct Polled {
  GroupId group{};
  std::optional<TaskIndex> task;
  Time asked_at;
};

struct GuardsRead {
  MemberId member{};
  std::vector<Guard> armed;
};

struct MemberDied {
  MemberId member{};
};

struct OwnerDied {
  GroupId group{};
};

struct PortsAllocated {
  GroupId group{};
  std::vector<int> ports;
  std::string error;  // If there are none.
};

// All nodes of the group have arrived.
struct Gathered {
  GroupId group{};
  Roster roster;
};

struct PeersChanged {
  GroupId group{};
  std::map<std::uint32_t, Peer> peers;  // By node rank.
};

// The first verdict that any node has proposed.
struct Decided {
  GroupId group{};
  Verdict verdict;
};

// This node will hear no more of the others.
struct Stranded {
  GroupId group{};
  Cause cause;
};

// The earliest deadline has come.
struct Tick {};

// A new group could not be stored, so it is as if it had never been submitted.
struct SubmissionFailed {
  GroupId group{};
};

// A group has ended and the store has all of it, so the core can let it go.
struct Archived {
  GroupId group{};
};

// A daemon's first event. The core answers with a Launch for each attempt that may be running.
struct Restored {
  Snapshot snapshot;
  std::string boot_id;
  // Of the attempts that may run ahead of the store, those that keepers have records of: a batch's
  // first ones, and takings of stacks after the last that is stored.
  std::vector<AttemptKey> claimed;
};

// A daemon's second event: the answers to those, or as many as came in good time. They are taken in
// the order in which things happened, with the deadlines that fell in between.
struct Recovered {
  std::vector<AttemptReport> reports;
};

using Event =
    std::variant<Submit, AddTask, Interrupt, Signal, Pause, Restart, TakeStacks, SetQueue, Join,
                 Leave, Renew, ReportFailure, WatchGuards, AddResource, ReleaseResource,
                 AcquireLock, ReleaseLock, Reconfigure, ShutDown, AttemptReport, Polled, GuardsRead,
                 MemberDied, OwnerDied, PortsAllocated, Gathered, PeersChanged, Decided, Stranded,
                 Tick, SubmissionFailed, Archived, Restored, Recovered>;

}  // namespace tether::core

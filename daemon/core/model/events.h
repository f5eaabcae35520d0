// All that can happen to the core.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "daemon/core/model/changes.h"
#include "daemon/core/model/group.h"
#include "daemon/core/model/settings.h"
#include "daemon/core/model/spec.h"
#include "daemon/core/model/target.h"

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
  std::string name{};
};

struct Submit {
  GroupSpec spec;
  std::vector<TaskSpec> tasks;
  std::optional<ProcessId> owner;
  std::string parent;  // GROUP/TASK, or empty.
  std::vector<Prerequisite> after;
  std::optional<Member> opener;
  bool more_items = false;  // AddItems is to follow.
  std::optional<WallTime> start_at;
  std::optional<Duration> delay;
  std::optional<GroupId> origin;  // As in GroupRun.
};

struct AddTask {
  GroupId group{};
  TaskSpec task;
};

// proto/tether/v1/service.proto explains the fields.
struct AddItems {
  GroupId group{};
  std::uint64_t offset = 0;
  std::vector<std::string> items;
  bool is_last = false;
  std::string error;
  bool detaches = false;
};

// Revises the live group of the spec's name and account. If there is none, it only checks the spec
// and makes the plan, and the answer has no group.
struct Apply {
  GroupSpec spec;
  std::vector<TaskSpec> tasks;
  std::string request_id;
  bool dry_run = false;
  bool keep_others = false;
};

struct Scale {
  GroupId group{};
  std::string task;
  std::uint32_t replicas = 0;
};

struct Interrupt {
  GroupId group{};
  std::string task;  // Empty: the whole group.
  std::string reason;
  std::optional<Duration> grace;
  bool force = false;
};

// In one step, so that none of the groups starts in a slot that another frees.
struct InterruptAll {
  std::vector<Interrupt> each;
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

// Answer::stacks_job numbers the helper job whose output will be the stacks.
struct TakeStacks {
  GroupId group{};
  std::string task;
};

struct SetQueue {
  std::string name;
  std::optional<std::uint32_t> slots;
  std::optional<bool> paused;
};

struct RemoveQueue {
  std::string name;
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

// What the kernel has counted, while a task ran, in a cgroup that tether did not make. The task
// shares that cgroup with other processes, so the count alone does not say who was killed.
struct SharedMemoryKills {
  std::uint32_t count = 0;
  std::uint64_t limit = 0;  // In bytes. 0: the cgroup has none.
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
  bool was_not_renewed = false;     // The time of KillUnlessRenewed has come.
  bool gone = false;  // With no spawn_failure, no exit and not lost: it was never started.
  bool lost = false;
  Usage usage;
  std::string last_line;  // Of a helper job's output, if it failed.
  std::vector<std::string> survivors;
  ProcessId keeper;
  SignsOfLife signs;
  bool notified_ready = false;
  std::optional<std::string> status;
  std::optional<Reported> reported;
  Symptom symptom;                       // Of a task, with `exit`.
  bool killed_for_memory = false;        // The kernel killed one of its processes, says its cgroup.
  std::vector<std::string> error_lines;  // What tether-stacks has written to stderr.
  std::optional<Standstill> standstill;  // What tether-sampler has last said.
  SharedMemoryKills shared_kills;
  std::optional<FileChange> file_change;  // What tether-watch has last said.
};

// The keepers have said all that they knew at `asked_at`, or will not answer.
struct Polled {
  GroupId group{};
  std::optional<TaskIndex> task;
  Time asked_at;
};

struct RanksFound {
  GroupId group{};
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

// What has happened in etcd, for a group on several nodes.
struct EtcdNews {
  // The address from which this machine reaches etcd. It comes once, before any keys.
  struct Address {
    std::string address;
  };
  struct NodeKey {
    NodeId id{};
    std::optional<Node> node;  // None: the key has been deleted.
    std::int64_t created = 0;  // These two are etcd's revisions.
    std::int64_t modified = 0;
  };
  struct VerdictKey {
    NodeId convener{};
    Verdict verdict;
    std::int64_t revision = 0;
  };
  struct AnnouncementKey {
    NodeId id{};
    std::optional<Announcement> announcement;  // None: the key has been deleted.
  };
  // Keys of the job that have changed.
  struct Keys {
    std::vector<NodeKey> nodes;
    std::vector<VerdictKey> verdicts;
    std::vector<AnnouncementKey> announcements;
    // If it is not 0, these are all the keys that `hearing` covers, at that revision.
    std::int64_t listed_at = 0;
    Hearing hearing = Hearing::public_keys;
  };
  struct Renewed {
    Time at;  // The lease counts from no earlier than this.
  };
  struct LeaseEnded {};
  struct Error {
    std::string message;
    bool is_lasting = false;  // As with a wrong password, to try again would not help.
  };

  GroupId group{};
  std::variant<Address, Keys, Renewed, LeaseEnded, Error> what;
};

// No other node needs the private etcd that this one runs any more.
struct OtherNodesLeft {
  GroupId group{};
};

struct PortStored {
  GroupId group{};
  int port = 0;
};

struct RevisionStored {
  GroupId group{};
};

// The first so many items of the group's batch have been committed.
struct ItemsStored {
  GroupId group{};
  std::uint64_t count = 0;
};

// In bytes. Both are 0 if they cannot be read.
struct MemoryRead {
  GroupId group{};
  std::uint64_t available = 0;
  std::uint64_t total = 0;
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

using Event = std::variant<Submit, AddTask, AddItems, ItemsStored, MemoryRead, Interrupt, Signal,
                           Pause, Restart, TakeStacks, SetQueue, Join, Leave, Renew, ReportFailure,
                           WatchGuards, AddResource, ReleaseResource, AcquireLock, ReleaseLock,
                           Reconfigure, ShutDown, AttemptReport, Polled, RanksFound, GuardsRead,
                           MemberDied, OwnerDied, PortsAllocated, EtcdNews, OtherNodesLeft,
                           PortStored, Tick, SubmissionFailed, Archived, Restored, Recovered, Apply,
                           Scale, RevisionStored, InterruptAll, RemoveQueue>;

// What a request came to. The client is told once the changes are committed.
struct Answer {
  GroupId group{};
  std::string task;  // For AddTask.
  MemberId member{};
  std::optional<ResourceId> resource;  // None if it was released long ago.
  std::uint32_t stacks_job = 0;
  std::vector<PlannedChange> plan;  // For Apply and Scale.
};

}  // namespace tether::core

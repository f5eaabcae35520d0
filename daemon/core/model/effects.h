// All that the core can ask for. Each is safe to repeat, except SendSignal.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "daemon/core/model/member.h"
#include "daemon/core/model/node.h"
#include "daemon/core/model/spec.h"
#include "daemon/core/model/types.h"

namespace tether::core {

// A command, with all that it is given.
struct Program {
  std::vector<std::string> argv;
  Surroundings surroundings;
  bool stdin_pipe = false;
  std::optional<TerminalSize> terminal;
  int stop_signal = kSigTerm;
  Duration grace{};
  bool hold_output = false;
  bool join_streams = false;
  bool has_large_log = false;  // It may outgrow the configured size.
  std::string plain_log;
  std::string scratch_folder;
  // If this folder is empty, to remove it is all that the command would do.
  std::string shortcut_rmdir;
  bool notify_socket = false;  // It gets NOTIFY_SOCKET.
  std::string error_file;      // It may describe its failure there.
  Quota quota;
  Account account;
  bool is_item = false;            // Of a batch.
  bool has_peers = false;          // So the end of its output matters even if it succeeds.
  std::uint64_t failure_tail = 0;  // So many bytes of its output are read if it fails.
  std::string life_pattern;        // If set, only lines of output that match it are signs of life.
  std::optional<Time> kill_at;     // As in KillUnlessRenewed.
  // A helper job that may run for hours. It waits for the commit as a task does, or a daemon that
  // followed a crash would not know to end it.
  bool is_lasting = false;
};

// Starts an attempt, or finds it if it was started before. AttemptReports follow, the last of them
// `gone`. It must wait until the changes made so far are committed; for a helper job it is enough
// that this was tried, since a clean-up may be what frees a full disk, and stacks are taken at
// once. A Stop that comes while it waits calls it off.
struct Launch {
  AttemptKey key;
  std::optional<Program> program;  // None: only find it, and see to it that it never starts later.
  bool recovered = false;          // An earlier daemon may have started it.
  // It need not wait, unless commits are failing: a new daemon learns of it by Restored::claimed.
  bool may_run_ahead = false;
};

// The rest take effect at once, so that a slow or full disk cannot hold up a stop.

struct Stop {
  AttemptKey key;
  int signal = kSigTerm;
  bool first_process_only = false;
  Time kill_at;
  bool with_group = false;   // Comes back in reports, for a daemon that follows a crash.
  Time signal_at;            // The signal waits until then. The earliest such time holds.
  bool all_at_once = false;  // The signal does not wait even for the workers of a data loader.
};

// The keeper is to kill the task then, even with no daemon, unless it is given a later time.
struct KillUnlessRenewed {
  AttemptKey key;
  Time at;
};

struct SendSignal {
  AttemptKey key;
  int signal = 0;
  bool all_processes = false;
};

struct SetPaused {
  AttemptKey key;
  bool paused = false;
};

// Nobody is left to deliver the attempt's output, so it must not wait for that.
struct ReleaseOutput {
  AttemptKey key;
};

// Answered by OwnerDied, if it does.
struct WatchOwner {
  GroupId group{};
  ProcessId owner;
};

// Answered by PortsAllocated.
struct AllocatePorts {
  GroupId group{};
  std::size_t count = 0;
};

// Answered by MemoryRead.
struct ReadMemory {
  GroupId group{};
};

// Asks the keeper of a task, or of each task, for its latest signs of life. Answered by Polled.
struct Poll {
  GroupId group{};
  std::optional<TaskIndex> task;
};

// Looks below these keepers for ranks that a launcher has started. Answered by RanksFound, if
// there are any.
struct FindRanks {
  GroupId group{};
  std::vector<ProcessId> keepers;
};

// Answered by MemberDied, if all of these die before the member has gone.
struct WatchMember {
  MemberId member{};
  std::vector<ProcessId> processes;
};

// Answered by GuardsRead.
struct ReadGuards {
  MemberId member{};
};

// What a group on several nodes wants of etcd. EtcdNews comes back.
struct EtcdRequest {
  // Take a lease, keep it alive, and watch the job's keys: all of them if it is on a roster, and
  // else the public ones. Whenever the node's own key has been made anew, list all keys once.
  struct Open {
    NodeId node{};
    Rendezvous rendezvous;
    bool is_on_roster = false;  // If so, a lease that has ended is not replaced.
  };
  // List the keys again, and go on with those.
  struct Listen {
    Hearing hearing = Hearing::public_keys;
  };
  // Set this node's keys. Of several that come quickly, only the last need be written.
  struct Publish {
    Node node;
    std::optional<Announcement> announcement;
  };
  // Set the key of the attempt's verdict, unless another node has.
  struct Propose {
    NodeId convener{};
    Verdict verdict;
    // For the meeting, which any node may conclude: only if no verdict of the job is later than
    // this revision.
    std::optional<std::int64_t> latest_verdict;
  };
  // Stop renewing the lease. The keys stay until it ends, for a node that is just being restarted.
  struct Close {
    bool must_flush = false;  // The others still need what was published last.
  };

  GroupId group{};
  std::variant<Open, Listen, Publish, Propose, Close> what;
};

// Answered by PortStored, once the changes made so far are committed.
struct ConfirmPort {
  GroupId group{};
  int port = 0;
};

// Answered by RevisionStored, in the same way.
struct ConfirmRevision {
  GroupId group{};
};

// The rest are for clients that wait.

// The state of the group, or of one of its tasks, resources or helper jobs, has changed.
struct Changed {
  GroupId group{};
  std::optional<TaskIndex> task;
};

struct Ended {
  GroupId group{};
};

// A new daemon says it again for a group that is still stuck.
struct FoundStuck {
  GroupId group{};
};

// Something that a person who watches the group should hear of.
struct Notice {
  GroupId group{};
  std::string text;
};

// It has been told to stop, has a guard that expired, or has gone.
struct MemberChanged {
  MemberId member{};
};

// The wait for a lock is over. Its holder may be told of a grant only once that is committed.
struct LockSettled {
  LockId id;
  std::uint64_t fence = 0;  // 0: it was not granted.
};

using Effect = std::variant<Launch, Stop, KillUnlessRenewed, SendSignal, SetPaused, ReleaseOutput,
                            WatchOwner, AllocatePorts, Poll, FindRanks, WatchMember, ReadGuards,
                            EtcdRequest, ConfirmPort, Changed, Ended, FoundStuck, Notice,
                            MemberChanged, LockSettled, ConfirmRevision, ReadMemory>;

}  // namespace tether::core

// All that the core can ask for. Each is safe to repeat, except SendSignal.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "daemon/core/member.h"
#include "daemon/core/spec.h"
#include "daemon/core/types.h"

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
  std::string plain_log;
  std::string scratch_folder;
  // If this folder is empty, to remove it is all that the command would do.
  std::string shortcut_rmdir;
  bool notify_socket = false;  // It gets NOTIFY_SOCKET.
  std::string error_file;      // It may describe its failure there.
  Quota quota;
  Account account;
  bool is_item = false;    // Of a batch.
  bool has_peers = false;  // So its last words matter even if it succeeds.
};

// Starts an attempt, or finds it if it was started before. AttemptReports follow, the last of them
// `gone`. It must wait until the changes made so far are committed; for a chore it is enough that
// this was tried, since a clean-up may be what frees a full disk, and stacks are taken at once. A
// Stop that comes while it waits calls it off.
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
  bool with_group = false;  // Comes back in reports, for a daemon that follows a crash.
  Time signal_at;           // The signal waits until then. The earliest such time holds.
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

// Asks the keeper of a task, or of each task, for its latest signs of life. Answered by Polled.
struct Poll {
  GroupId group{};
  std::optional<TaskIndex> task;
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

// A group on several nodes may have something new to tell the others.
struct ShareChanged {
  GroupId group{};
};

// The rest are for clients that wait.

// The state of the group, or of one of its tasks, resources or chores, is another.
struct Changed {
  GroupId group{};
  std::optional<TaskIndex> task;
};

struct Ended {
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

using Effect = std::variant<Launch, Stop, SendSignal, SetPaused, ReleaseOutput, WatchOwner,
                            AllocatePorts, Poll, WatchMember, ReadGuards, ShareChanged, Changed,
                            Ended, Notice, MemberChanged, LockSettled>;

}  // namespace tether::core

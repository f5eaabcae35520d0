// All that the core can ask for. Each is safe to repeat, except SendSignal.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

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
};

// Starts an attempt, or finds it if it was started before. AttemptReports follow, the last of them
// `gone`. It must wait until the changes made so far are committed; for a chore it is enough that
// this was tried, since a clean-up may be what frees a full disk. A Stop that comes while it waits
// calls it off.
struct Launch {
  AttemptKey key;
  std::optional<Program> program;  // None: only find it, and see to it that it never starts later.
  bool recovered = false;          // An earlier daemon may have started it.
};

// The rest take effect at once, so that a slow or full disk cannot hold up a stop.

struct Stop {
  AttemptKey key;
  int signal = kSigTerm;
  bool first_process_only = false;
  Time kill_at;
  bool with_group = false;  // Comes back in reports, for a daemon that follows a crash.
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

// For clients that wait: the state of the group, or of one of its tasks, is another.
struct Changed {
  GroupId group{};
  std::optional<TaskIndex> task;
};

using Effect = std::variant<Launch, Stop, SendSignal, SetPaused, ReleaseOutput, WatchOwner,
                            AllocatePorts, Changed>;

}  // namespace tether::core

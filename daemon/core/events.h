// All that can happen to the core.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "daemon/core/changes.h"
#include "daemon/core/group.h"
#include "daemon/core/spec.h"

namespace tether::core {

// Requests from clients. Those that name a group are for one that is still in the core.

struct Submit {
  GroupSpec spec;
  std::vector<TaskSpec> tasks;
  std::optional<ProcessId> owner;
  std::string parent;  // GROUP/TASK, or empty.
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
  std::string last_line;  // Of its output, if it failed.
  std::vector<std::string> survivors;
};

struct OwnerDied {
  GroupId group{};
};

struct PortsAllocated {
  GroupId group{};
  std::vector<int> ports;
  std::string error;  // If there are none.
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
};

// A daemon's second event: the answers to those, or as many as came in good time. They are taken in
// the order in which things happened, with the deadlines that fell in between.
struct Recovered {
  std::vector<AttemptReport> reports;
};

using Event =
    std::variant<Submit, AddTask, Interrupt, Signal, Pause, ShutDown, AttemptReport, OwnerDied,
                 PortsAllocated, Tick, SubmissionFailed, Archived, Restored, Recovered>;

}  // namespace tether::core

// What the output of a program says about its failure. These are plain values, which the core keeps
// and stores, so the numbers of the enumerations never change.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/units.h"

namespace tether::diagnosis {

using Duration = std::chrono::nanoseconds;
using common::WallTime;
using Rank = std::uint32_t;

// How an error says that the fault lies with another process.
enum class Victim : std::uint8_t {
  no = 0,
  cut_off = 1,  // A connection or a pipe was closed or reset: a peer has gone, or is going.
  refused = 2,  // Nobody listened, and perhaps nobody ever did.
  waited = 3,   // A peer did not answer in time.
};

// How far a rank has come in one process group. NCCL and gloo number each group's collective
// operations, and PyTorch calls one a "work".
struct Collective {
  std::string process_group;         // Empty if the log does not name it.
  std::optional<std::int64_t> work;  // The one that timed out, or did not match the others'.
  std::string operation;             // Of that work: "ALLREDUCE".
  std::string size;                  // Of its tensor, as printed.
  std::optional<std::int64_t> last_enqueued;
  std::optional<std::int64_t> last_completed;
  std::vector<Rank> missing;  // The ranks that it says it has waited for in vain.

  bool operator==(const Collective&) const = default;
};

// The sorts of cause that output can show. The numbers are those of the cause's kinds.
enum class Fault : std::uint8_t {
  exit = 1,
  signal = 2,
  oom = 3,
  early_exit = 5,
  stall = 6,
  timeout = 7,
  lost = 10,
  interrupt = 12,
};

// What the end of a task's output says about the end of the task. If a launcher has started several
// ranks in the task, it is about the one to blame.
struct Symptom {
  std::string message;  // Its last error, on one line. Empty if it has none that counts.
  // It has the form of an error, such as a traceback or a panic, and is not just the last line.
  bool is_explicit = false;
  std::optional<WallTime> printed_at;
  Victim victim = Victim::no;
  bool out_of_memory = false;
  std::vector<std::string> last_lines;  // At most three, shortened.
  std::string place;                    // Of the error, if it names one: "train (train.py:40)".

  bool host_fault = false;              // The error is one of hardware.
  std::vector<std::string> evidence;    // What else there is to say about it, a sentence each.
  std::vector<Collective> collectives;  // One for each process group that it has reported on.
  std::optional<Rank> rank;
  // Set if the output was that of several ranks. `message` then explains the task's failure whole.
  std::optional<Fault> fault;
  std::optional<int> rank_signal;  // What killed that rank, says its launcher.

  bool operator==(const Symptom&) const = default;
};

}  // namespace tether::diagnosis

// Why something failed: the cause that users are told, and the symptom that it is worked out from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/core/model/types.h"

namespace tether::core {

enum class CauseKind : std::uint8_t {
  exit = 1,
  signal = 2,
  oom = 3,
  spawn = 4,
  early_exit = 5,
  stall = 6,
  timeout = 7,
  reported = 8,
  cleanup = 9,
  lost = 10,
  dependency = 11,
  interrupt = 12,
};

// Why a task or a group did not succeed.
struct Cause {
  CauseKind kind = CauseKind::exit;
  std::string task;
  std::optional<int> exit_code;
  std::optional<int> signal;
  std::string message;
  std::vector<std::string> evidence;
  std::string host;  // In a group on several nodes.
};

// "rank.2: exited with code 1", or "rank.2 on node1: …".
std::string describe(const Cause& cause);

// What `tether run` exits with for a group that ended for this cause. Never 0.
int exit_code_for(const Cause& cause);

// Begins a line of evidence about something that went wrong after the cause.
inline constexpr std::string_view kAfterwards = "afterwards: ";

// Follows the name of a task that missed a deadline only because it waited for another.
inline constexpr std::string_view kLateButAlike =
    " was the first to be late, but waits like the others";

// A failure that one of the parts has found, and that the lifecycle is to act on.
struct Failure {
  GroupId group{};
  std::optional<TaskIndex> task;  // None: the group as a whole has failed.
  Cause cause;
  Time at;
};

// How an error says that the fault lies with another process.
enum class Victim : std::uint8_t {
  no = 0,
  cut_off = 1,  // A connection or a pipe was closed or reset: a peer has gone, or is going.
  refused = 2,  // Nobody listened, and perhaps nobody ever did.
  waited = 3,   // A peer did not answer in time.
};

// What the end of a task's output says about the end of the task.
struct Symptom {
  std::string message;  // Its last error, on one line. Empty if it has none that counts.
  // It has the form of an error, such as a traceback or a panic, and is not just the last line.
  bool is_explicit = false;
  std::optional<WallTime> printed_at;
  Victim victim = Victim::no;
  bool out_of_memory = false;
  std::vector<std::string> last_lines;  // At most three, shortened.
  std::string place;                    // Of the error, if it names one: "train (train.py:40)".

  bool operator==(const Symptom&) const = default;
};

}  // namespace tether::core

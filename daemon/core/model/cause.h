// Why something failed: the cause that users are told, and the symptom that it is worked out from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/diagnosis/symptom.h"
#include "daemon/core/model/types.h"

namespace tether::core {

using diagnosis::Symptom;
using diagnosis::Victim;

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
  std::optional<std::uint32_t>
      rank;                 // Of a replica, or of a rank that a launcher started in `task`.
  bool host_fault = false;  // The host's hardware has failed, and not the program.
};

// Whether tether has found that a task or a group was late, as opposed to a task having exited.
bool is_missed_deadline(const Cause& cause);

// "rank.2: exited with code 1", "main:rank.2: …" or "rank.2 on node1: …".
std::string describe(const Cause& cause);

// What the output alone says: the kind, the message, the rank and the evidence.
Cause cause_in(const Symptom& symptom);

// What `tether run` exits with for a group that ended for this cause. Never 0.
int exit_code_for(const Cause& cause);

// Begins a line of evidence about something that went wrong after the cause.
inline constexpr std::string_view kAfterwards = "afterwards: ";
// No line that begins so is added to a cause that has this many.
inline constexpr std::size_t kMostEvidence = 20;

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

}  // namespace tether::core

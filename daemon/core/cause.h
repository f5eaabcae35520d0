#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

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

}  // namespace tether::core

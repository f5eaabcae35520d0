// What was asked for. It never changes once it is accepted. proto/tether/v1/spec.proto says what
// each field means.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/types.h"

namespace tether::core {

inline constexpr int kSigKill = 9;
inline constexpr int kSigTerm = 15;

struct ResourceLimit {
  std::uint32_t resource = 0;
  std::uint64_t soft = 0;
  std::uint64_t hard = 0;
};

struct Surroundings {
  std::vector<std::string> environment;
  std::string cwd = "/";
  std::uint32_t umask = 022;
  std::vector<ResourceLimit> limits;
  std::optional<int> nice;
  std::vector<std::uint32_t> cpu_affinity;
};

struct TerminalSize {
  std::uint32_t rows = 0;
  std::uint32_t columns = 0;
};

struct TaskSpec {
  std::string name;
  std::vector<std::string> command;
  std::uint32_t replicas = 0;
  std::vector<std::string> env;
  std::string cwd;
  std::optional<Duration> timeout;
  Duration grace = std::chrono::seconds{10};
  int stop_signal = kSigTerm;
  std::optional<TerminalSize> terminal;
  bool open_stdin = false;
  std::optional<Surroundings> surroundings;
  std::string request_id;  // Of the request that added it, if it was added later.

  bool is_numbered() const { return replicas > 0; }
  std::uint32_t count() const { return is_numbered() ? replicas : 1; }
};

// All of a submission but its tasks.
struct GroupSpec {
  std::string name;
  Surroundings surroundings;
  bool keep_going = false;
  std::optional<Duration> timeout;
  std::uint32_t max_parallel = 0;
  std::string log_dir;
  std::string request_id;
  bool hold_output = false;
};

}  // namespace tether::core

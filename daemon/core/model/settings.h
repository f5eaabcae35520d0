#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/core/model/types.h"

namespace tether::core {

// What a user of the system's daemon has, or may have, that has not ended.
struct Load {
  std::uint64_t groups = 0;
  std::uint64_t tasks = 0;
  std::uint64_t tasks_at_once = 0;
  std::uint64_t members = 0;
  std::uint64_t ports = 0;
};

// docs/configuration.md explains each.
struct Limits {
  std::uint64_t tasks_per_group = 1'000'000;
  std::uint64_t running_tasks_per_group = 10'000;
  std::uint64_t live_groups = 10'000;
  std::uint64_t resources_per_group = 10'000;
  std::uint64_t members = 10'000;
  std::uint64_t locks_per_member = 1'000;
  Load per_user{
      .groups = 2000, .tasks = 1'000'000, .tasks_at_once = 20'000, .members = 2000, .ports = 2000};
  Duration lease = std::chrono::seconds{30};
  Duration unkillable_after = std::chrono::seconds{30};
  Duration cleanup_timeout = std::chrono::minutes{10};
};

// What the core is told about the daemon around it.
struct Settings {
  Limits limits;
  std::string address;
  std::string scratch_root;
  std::string program_folder;  // Holds tether and the programs of the helper jobs.
  std::string bash{};          // Its path. Empty if the machine has none.
  std::vector<std::string> gpus;
  // Why tasks cannot be given a Quota, and what to do about it. Empty if they can.
  std::string no_quotas = "this daemon has no cgroup";
  // The cgroup controllers whose part of a Quota can be given in spite of `no_quotas`.
  std::vector<std::string> controllers{};
};

}  // namespace tether::core

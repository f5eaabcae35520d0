#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/model/settings.h"
#include "daemon/runtime/config/access_config.h"
#include "daemon/runtime/loop/log.h"
#include "daemon/store/store.h"

namespace tether::runtime {

// tetherd.toml. docs/configuration.md explains each key.
struct Config {
  core::Duration idle_exit = std::chrono::minutes{30};
  LogLevel log_level = LogLevel::info;
  std::optional<std::vector<std::string>> gpus;
  std::vector<std::string> victim_patterns;
  std::string cgroup;
  std::vector<std::string> on_end;
  std::vector<std::string> on_stuck;
  std::optional<std::uint16_t> metrics_port;
  core::Limits limits;
  std::uint64_t request_size = 64 << 20;
  std::uint64_t log_size = 1 << 30;
  store::HistoryLimits history;
  UsersConfig users;
  RemoteConfig remote;
};

// Names FILE:LINE and the key.
class BadConfig : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// What the file makes of `defaults`. Throws BadConfig.
Config load_config(const std::string& path, Config defaults = {});

}  // namespace tether::runtime

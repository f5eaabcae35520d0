// What torchrun's options for several nodes come to in tether.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "client/cli/args/arguments.h"

namespace tether::cli::torchrun {

struct Meeting {
  std::string run_id;
  std::map<std::string, std::string> flags;      // Of `tether run`. None for one node.
  std::map<std::string, std::string> variables;  // For the ranks.
  std::optional<bool> hosts_etcd;
  // For an outside etcd. PEM text.
  std::string authority;
  std::string certificate;
  std::string key;
};

// Throws UsageError.
Meeting plan_meeting(const Arguments& given);

}  // namespace tether::cli::torchrun

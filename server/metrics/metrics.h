#pragma once

#include <map>
#include <string>

#include "daemon/runtime/supervisor.h"

namespace tether::server {

// The daemon's figures, in Prometheus's text format. docs/monitoring.md lists them.
class Metrics {
 public:
  explicit Metrics(runtime::Supervisor& supervisor);

  std::string render() const;

 private:
  runtime::Supervisor& supervisor_;
  std::map<std::string, std::uint64_t> ended_{{"succeeded", 0}, {"failed", 0}, {"interrupted", 0}};
  std::map<std::string, std::uint64_t> causes_;
  std::uint64_t stragglers_ = 0;
  std::uint64_t dropped_bytes_ = 0;
  runtime::Hold ends_;
};

}  // namespace tether::server

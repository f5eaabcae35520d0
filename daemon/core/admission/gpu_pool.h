#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/core/model/types.h"

namespace tether::core {

// Which GPUs are in use.
class GpuPool {
 public:
  using Devices = std::vector<std::string>;

  // Takes the first `count` of `all` that are free. Nothing, with none taken, if fewer are.
  std::optional<Devices> try_to_take(const Devices& all, std::size_t count);
  void take(const Devices& devices) { taken_.insert(devices.begin(), devices.end()); }
  void give_back(const Devices& devices);

  // A process that SIGKILL does not end keeps its devices from everyone, until it is gone.
  void hold_for_unkillable(const AttemptKey& key, Devices devices);
  // False if the attempt was not such a one.
  bool release_from_unkillable(const AttemptKey& key) { return held_by_unkillable_.erase(key) > 0; }
  bool is_held_by_unkillable(const std::string& device) const;

 private:
  std::set<std::string> taken_;
  std::map<AttemptKey, Devices> held_by_unkillable_;
};

}  // namespace tether::core

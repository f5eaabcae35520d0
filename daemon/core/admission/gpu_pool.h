#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/core/model/types.h"

namespace tether::core {

// A waiting group's rank among the others. The lesser goes first.
struct PlaceInLine {
  std::int64_t negated_priority = 0;
  GroupId group{};

  auto operator<=>(const PlaceInLine&) const = default;
};

// Who has which GPUs, and who waits for which. Each group brings its own list of the devices that
// it may use, and the lists may overlap.
class GpuPool {
 public:
  using Devices = std::vector<std::string>;

  struct Request {
    Devices from;  // In order of preference.
    std::size_t count = 0;
    // For a group that a task runs on that task's own devices: the groups above it, the nearest
    // first. Their hold on a device is no obstacle.
    std::vector<GroupId> lenders{};
  };

  // The first devices that are free, whoever waits for them. Nothing if too few are.
  std::optional<Devices> find_free(const Request& request) const;
  void take(GroupId group, const Devices& devices);
  // False if the group had none.
  bool give_back(GroupId group) { return held_.erase(group) > 0; }

  void start_waiting(PlaceInLine place, Request request);
  // False if the group did not wait.
  bool stop_waiting(PlaceInLine place);
  std::vector<PlaceInLine> waiting() const;
  // The first waiting group that can have its devices now, and those. A device is kept for the
  // first group that waits for it, or small requests would starve a big one. So this looks at no
  // more groups than there are devices.
  std::optional<std::pair<GroupId, Devices>> find_next() const;

  // A process that SIGKILL does not end keeps its devices from everyone, until it is gone.
  void hold_for_unkillable(const AttemptKey& key, Devices devices);
  // False if the attempt was not such a one.
  bool release_from_unkillable(const AttemptKey& key) { return held_by_unkillable_.erase(key) > 0; }
  bool is_held_by_unkillable(const std::string& device) const;

 private:
  bool is_free(const std::string& device, const Request& request) const;
  bool is_kept_from(PlaceInLine place, const std::string& device, const Request& request) const;

  std::map<GroupId, Devices> held_;
  std::map<AttemptKey, Devices> held_by_unkillable_;
  std::map<PlaceInLine, Request> requests_;
  // Who waits for each device, by the lender that it is to come from. No line is empty.
  std::map<std::pair<GroupId, std::string>, std::set<PlaceInLine>> lines_;
};

}  // namespace tether::core

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "daemon/core/effects.h"
#include "daemon/runtime/loop/call.h"

namespace tether::runtime {

// Watches whoever runs an attached group. One on this host is its process. One on another host is
// its call for the group's output, and counts as dead when there has been none for a lease.
class Owners {
 public:
  Owners(Loop& loop, std::function<void(core::GroupId)> on_death)
      : loop_(loop), on_death_(std::move(on_death)) {}

  void watch(const core::WatchOwner& request, core::Duration lease);
  // Returns whether it was watched.
  bool forget(core::GroupId id) { return watched_.erase(id) > 0; }
  std::set<core::GroupId> groups() const;

  // The remote owner is alive while the result is held.
  Hold attend(core::GroupId id);

 private:
  struct Remote;
  struct Watched {
    Hold process;
    std::shared_ptr<Remote> remote;
  };

  Loop& loop_;
  std::function<void(core::GroupId)> on_death_;
  std::map<core::GroupId, Watched> watched_;
};

}  // namespace tether::runtime

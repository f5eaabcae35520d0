#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "daemon/core/model/effects.h"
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

  // An owner asks for its group's output only after the submission, and again after a broken
  // connection. Notices that come while it is not reading are kept for it, at most 100.
  void keep_notice(core::GroupId id, const std::string& text);
  // Hands over those that were kept. No more are kept for as long as `reading` is held.
  std::vector<std::string> take_notices(core::GroupId id, const Hold& reading);

 private:
  struct Remote;
  struct Watched {
    Hold process;
    std::shared_ptr<Remote> remote;
    std::weak_ptr<void> reading;
    std::vector<std::string> notices;
  };

  Loop& loop_;
  std::function<void(core::GroupId)> on_death_;
  std::map<core::GroupId, Watched> watched_;
};

}  // namespace tether::runtime

#include "daemon/runtime/members/owners.h"

#include <utility>

#include "daemon/runtime/loop/process_watch.h"

namespace tether::runtime {

struct Owners::Remote {
  Remote(Loop& loop, core::Duration length, Action action)
      : timer(loop), lease(length), on_lapse(std::move(action)) {
    timer.start(lease, on_lapse);
  }

  Timer timer;
  core::Duration lease;
  Action on_lapse;
  int calls = 0;
};

void Owners::watch(const core::WatchOwner& request, core::Duration lease) {
  const Action died = [this, id = request.group] { on_death_(id); };
  if (request.owner == core::kRemoteOwner) {
    watched_[request.group].remote = std::make_shared<Remote>(loop_, lease, died);
  } else {
    watched_[request.group].process = watch_process(loop_, request.owner, died);
  }
}

std::set<core::GroupId> Owners::groups() const {
  std::set<core::GroupId> ids;
  for (const auto& [id, watched] : watched_) ids.insert(id);
  return ids;
}

Hold Owners::attend(core::GroupId id) {
  const auto found = watched_.find(id);
  if (found == watched_.end()) return nullptr;
  if (!found->second.remote) return check_rarely(found->second.process);
  ++found->second.remote->calls;
  found->second.remote->timer.cancel();
  return hold_until([weak = std::weak_ptr{found->second.remote}] {
    if (const auto remote = weak.lock(); remote && --remote->calls == 0) {
      remote->timer.start(remote->lease, remote->on_lapse);
    }
  });
}

void Owners::keep_notice(core::GroupId id, const std::string& text) {
  constexpr std::size_t kMostKept = 100;
  const auto found = watched_.find(id);
  if (found == watched_.end() || !found->second.reading.expired()) return;
  if (found->second.notices.size() < kMostKept) found->second.notices.push_back(text);
}

std::vector<std::string> Owners::take_notices(core::GroupId id, const Hold& reading) {
  const auto found = watched_.find(id);
  if (found == watched_.end()) return {};
  found->second.reading = reading;
  return std::exchange(found->second.notices, {});
}

}  // namespace tether::runtime

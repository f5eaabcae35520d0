#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "daemon/store/store.h"
#include "tests/sim/world.h"

namespace tether::sim {

// The real store, in memory. It outlives each daemon.
class Disk {
 public:
  store::Store& store() { return *store_; }
  const std::vector<core::Changes>& commits() const { return commits_; }

  void commit(const core::Changes& changes) {
    store_->commit(changes);
    commits_.push_back(changes);
    if (changes.needs_sync) synced_ = commits_.size();
  }

  // Takes back some of the commits since the last one that was synced.
  void lose_power(Chance& chance) {
    commits_.resize(synced_ + chance.below(commits_.size() - synced_ + 1));
    synced_ = commits_.size();
    store_.emplace(kInMemory);
    for (const core::Changes& changes : commits_) store_->commit(changes);
  }

  bool full = false;

 private:
  static constexpr const char* kInMemory = ":memory:";

  std::optional<store::Store> store_{kInMemory};
  std::vector<core::Changes> commits_;
  std::size_t synced_ = 0;
};

}  // namespace tether::sim

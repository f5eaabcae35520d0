#pragma once

#include <functional>
#include <optional>
#include <set>

#include "daemon/core/model/effects.h"
#include "daemon/runtime/loop/loop.h"

namespace tether::runtime {

// Carries out core::FindRanks. It has a thread of its own, because to read the variables of a
// process can wait for as long as that process waits for a disk.
class RankSearch {
 public:
  RankSearch(Loop& loop, std::function<void(core::GroupId)> on_found)
      : loop_(loop), on_found_(std::move(on_found)) {}

  void start(const core::FindRanks& search);

 private:
  Loop& loop_;
  std::function<void(core::GroupId)> on_found_;
  std::set<core::GroupId> under_way_;
  std::optional<Workers> worker_;
};

}  // namespace tether::runtime

#include "daemon/runtime/members/rank_search.h"

#include <algorithm>

#include "common/os/launched_ranks.h"
#include "daemon/runtime/loop/errand.h"

namespace tether::runtime {

void RankSearch::start(const core::FindRanks& search) {
  if (!under_way_.insert(search.group).second) return;
  if (!worker_) worker_.emplace(1);
  const auto look = [keepers = search.keepers] {
    return std::ranges::any_of(keepers, [](core::ProcessId keeper) {
      return !os::launched_ranks(os::descendants_of({keeper.pid, keeper.start_ticks})).empty();
    });
  };
  offload(loop_, *worker_, look, [this, id = search.group](bool has_ranks) {
    under_way_.erase(id);
    if (has_ranks) on_found_(id);
  });
}

}  // namespace tether::runtime

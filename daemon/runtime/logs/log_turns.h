#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "daemon/core/model/types.h"
#include "daemon/runtime/logs/log_merge.h"

namespace tether::runtime {

// For a reader that wants each task's output in one piece: says whose comes next. It keeps a few
// words for each task that waits for its turn, and nothing of the output.
class LogTurns {
 public:
  using Logs = std::vector<std::pair<core::AttemptKey, LogExtent>>;

  // By the tasks' indexes with `keeps_order`, and otherwise by the times of their ends.
  explicit LogTurns(bool keeps_order) : keeps_order_(keeps_order) {}

  // The task has not ended, or has been restarted. `was_begun` is for one of which the reader has
  // had a part from an earlier daemon: nothing may come between that and the rest.
  void note_unfinished(core::TaskIndex task, bool was_begun);
  // `logs` are final, and oldest first. Those that have had their turn are ignored.
  void note_ended(core::TaskIndex task, core::WallTime at, bool was_begun, Logs logs);
  // No more tasks will end, so none is waited for.
  void close() { is_closed_ = true; }

  bool has_next() const;
  // The logs of the next tasks, each with its `turn` set.
  Logs take(std::size_t most_tasks);

 private:
  // Whether it is still to be begun, when it ended if that matters, and its index.
  using Place = std::tuple<bool, core::WallTime, core::TaskIndex>;

  struct Known {
    std::uint32_t taken = 0;  // The latest attempt that has had its turn.
    bool is_unfinished = false;
  };

  void withdraw(core::TaskIndex task);

  const bool keeps_order_;
  bool is_closed_ = false;
  std::vector<Known> tasks_;
  std::size_t unfinished_count_ = 0;
  core::TaskIndex first_unfinished_ = 0;  // If there is one.
  std::set<core::TaskIndex> begun_;       // Those of the unfinished ones that were.
  std::map<Place, Logs> waiting_;
  std::map<core::TaskIndex, Place> places_;  // Of those in `waiting_`.
  std::uint64_t last_turn_ = 0;
};

}  // namespace tether::runtime

#include "daemon/runtime/logs/log_turns.h"

#include <algorithm>

namespace tether::runtime {

// Forgets what was last noted of the task.
void LogTurns::withdraw(core::TaskIndex task) {
  if (task >= tasks_.size()) tasks_.resize(task + std::size_t{1});
  if (std::exchange(tasks_[task].is_unfinished, false)) --unfinished_count_;
  begun_.erase(task);
  if (const auto place = places_.extract(task)) waiting_.erase(place.mapped());
}

void LogTurns::note_unfinished(core::TaskIndex task, bool was_begun) {
  withdraw(task);
  tasks_[task].is_unfinished = true;
  first_unfinished_ = ++unfinished_count_ == 1 ? task : std::min(first_unfinished_, task);
  if (was_begun) begun_.insert(task);
}

void LogTurns::note_ended(core::TaskIndex task, core::WallTime at, bool was_begun, Logs logs) {
  withdraw(task);
  while (unfinished_count_ > 0 && !tasks_[first_unfinished_].is_unfinished) ++first_unfinished_;
  std::erase_if(logs, [&](const auto& log) { return log.first.attempt <= tasks_[task].taken; });
  if (logs.empty()) return;
  const Place place{!was_begun, keeps_order_ ? core::WallTime{} : at, task};
  places_.emplace(task, place);
  waiting_.emplace(place, std::move(logs));
}

bool LogTurns::has_next() const {
  if (waiting_.empty()) return false;
  const auto& [is_new, at, task] = waiting_.begin()->first;
  if (is_closed_ || !is_new) return true;
  return begun_.empty() && (!keeps_order_ || unfinished_count_ == 0 || task < first_unfinished_);
}

LogTurns::Logs LogTurns::take(std::size_t most_tasks) {
  Logs taken;
  for (; most_tasks > 0 && has_next(); --most_tasks) {
    auto next = waiting_.extract(waiting_.begin());
    const auto task = std::get<core::TaskIndex>(next.key());
    places_.erase(task);
    for (auto& [key, extent] : next.mapped()) {
      tasks_[task].taken = key.attempt;
      extent.turn = ++last_turn_;
      taken.emplace_back(key, std::move(extent));
    }
  }
  return taken;
}

}  // namespace tether::runtime

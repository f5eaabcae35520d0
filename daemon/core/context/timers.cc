#include "daemon/core/context/timers.h"

namespace tether::core {

void Timers::set(TimerKey key, std::optional<Time> at) {
  if (const auto old = times_.find(key); old != times_.end()) {
    if (old->second == at) return;
    queue_.erase({old->second, key});
    times_.erase(old);
  }
  if (!at) return;
  times_.emplace(key, *at);
  queue_.insert({*at, key});
}

void Timers::cancel_all(GroupId group) {
  auto timer = times_.lower_bound({.group = group});
  while (timer != times_.end() && timer->first.group == group) {
    queue_.erase({timer->second, timer->first});
    timer = times_.erase(timer);
  }
}

std::optional<Time> Timers::find(TimerKey key) const {
  const auto found = times_.find(key);
  return found != times_.end() ? std::optional{found->second} : std::nullopt;
}

std::optional<Time> Timers::earliest() const {
  if (queue_.empty()) return std::nullopt;
  return queue_.begin()->at;
}

std::optional<Timers::Due> Timers::take_due(Time until) {
  if (queue_.empty() || queue_.begin()->at > until) return std::nullopt;
  const Due due = *queue_.begin();
  set(due.key, std::nullopt);
  return due;
}

}  // namespace tether::core

#include "daemon/core/rules/lock_table.h"

#include <algorithm>
#include <deque>

namespace tether::core {

std::vector<LockTable::Wait> LockTable::add(Lock lock, std::string path) {
  const bool is_held = lock.fence != 0;
  Entry entry{std::move(lock), std::move(path), is_held, next_order_++};
  if (is_held) {
    holders_.insert(thread_of(entry));
  } else if (std::vector<Wait> cycle = find_cycle(entry); !cycle.empty()) {
    return cycle;
  } else {
    line_.insert(entry.order);
    waits_[thread_of(entry)] = entry.order;
  }
  by_id_[entry.lock.id] = entry.order;
  by_path_.emplace(entry.path, entry.order);
  const std::uint64_t order = entry.order;
  entries_.emplace(order, std::move(entry));
  return {};
}

void LockTable::remove(LockId id) {
  const Entry* entry = find(id);
  if (entry == nullptr) return;
  if (entry->is_held) {
    holders_.erase(holders_.find(thread_of(*entry)));
  } else {
    line_.erase(entry->order);
    waits_.erase(thread_of(*entry));
  }
  by_path_.erase({entry->path, entry->order});
  entries_.erase(by_id_.extract(id).mapped());
}

void LockTable::grant(const std::function<void(Lock&)>& on_grant) {
  for (auto next = line_.begin(); next != line_.end();) {
    Entry& waiter = entries_.at(*next);
    if (!can_grant(waiter)) {
      ++next;
      continue;
    }
    next = line_.erase(next);
    waits_.erase(thread_of(waiter));
    holders_.insert(thread_of(waiter));
    waiter.is_held = true;
    on_grant(waiter.lock);
  }
}

const LockTable::Entry* LockTable::find(LockId id) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() ? &entries_.at(found->second) : nullptr;
}

std::vector<LockId> LockTable::locks_of(MemberId member) const {
  std::vector<LockId> ids;
  for (auto lock = by_id_.lower_bound({member});
       lock != by_id_.end() && lock->first.member == member; ++lock) {
    ids.push_back(lock->first);
  }
  return ids;
}

bool LockTable::is_waiting(MemberId member, std::uint64_t thread) const {
  return waits_.contains({member, thread});
}

const LockTable::Entry* LockTable::obstacle_to(LockId id) const {
  const Entry* obstacle = nullptr;
  if (const Entry* waiter = find(id)) {
    any_in_the_way(*waiter, [&](const Entry& other) { return (obstacle = &other)->is_held; });
  }
  return obstacle;
}

bool LockTable::any_in_the_way(const Entry& waiter, const Visitor& visit) const {
  const auto any_at = [&](const std::string& path, bool or_below) {
    for (auto place = by_path_.lower_bound({path, 0});
         place != by_path_.end() &&
         (or_below ? place->first.starts_with(path) : place->first == path);
         ++place) {
      const Entry& other = entries_.at(place->second);
      const bool conflicts =
          thread_of(other) != thread_of(waiter) && (other.lock.is_write || waiter.lock.is_write);
      if (conflicts && (other.is_held || other.order < waiter.order) && visit(other)) return true;
    }
    return false;
  };
  for (std::size_t slash = waiter.path.find('/'); slash + 1 < waiter.path.size();
       slash = waiter.path.find('/', slash + 1)) {
    if (any_at(waiter.path.substr(0, slash + 1), false)) return true;
  }
  return any_at(waiter.path, true);
}

const LockTable::Entry* LockTable::wait_of(Thread thread) const {
  const auto found = waits_.find(thread);
  return found != waits_.end() ? &entries_.at(found->second) : nullptr;
}

bool LockTable::can_grant(const Entry& waiter) const {
  const Thread self = thread_of(waiter);
  // Every cycle of waits passes through a thread that holds something and is in line behind
  // another, so only such threads need to pass anyone.
  if (!holders_.contains(self)) return !any_in_the_way(waiter, [](const Entry&) { return true; });
  if (any_in_the_way(waiter, [](const Entry& other) { return other.is_held; })) return false;
  const auto waits_for_self = [&](const Entry& start) {
    std::set<Thread> seen{thread_of(start)};
    for (std::vector<const Entry*> open{&start}; !open.empty();) {
      const Entry* next = open.back();
      open.pop_back();
      const bool found = any_in_the_way(*next, [&](const Entry& other) {
        const Entry* further = wait_of(thread_of(other));
        if (further != nullptr && seen.insert(thread_of(other)).second) open.push_back(further);
        return thread_of(other) == self;
      });
      if (found) return true;
    }
    return false;
  };
  return !any_in_the_way(waiter, [&](const Entry& earlier) { return !waits_for_self(earlier); });
}

// The shortest way from `waiter` back to its own thread, through locks that are held.
std::vector<LockTable::Wait> LockTable::find_cycle(const Entry& waiter) const {
  const Thread self = thread_of(waiter);
  if (!holders_.contains(self)) return {};
  std::map<Thread, std::pair<const Entry*, const Entry*>> reached_by;
  for (std::deque<const Entry*> open{&waiter}; !open.empty() && !reached_by.contains(self);
       open.pop_front()) {
    any_in_the_way(*open.front(), [&](const Entry& other) {
      if (other.is_held && reached_by.try_emplace(thread_of(other), open.front(), &other).second) {
        if (const Entry* further = wait_of(thread_of(other))) open.push_back(further);
      }
      return false;
    });
  }
  std::vector<Wait> cycle;
  for (auto link = reached_by.find(self); link != reached_by.end();) {
    const auto [wanted, held] = link->second;
    cycle.insert(cycle.begin(), {wanted->lock, held->lock});
    link = wanted == &waiter ? reached_by.end() : reached_by.find(thread_of(*wanted));
  }
  return cycle;
}

}  // namespace tether::core

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "daemon/core/model/member.h"

namespace tether::core {

// Who holds which lock, and who gets it next.
//
// Two locks of different threads conflict if one's path begins with the other's and either is for
// writing. A lock is granted when it conflicts with none that is held and none that was asked for
// earlier. The exception is that a thread which holds a lock passes an earlier one that waits,
// however indirectly, for that very thread: to queue behind it would be a deadlock of the table's
// own making.
class LockTable {
 public:
  struct Entry {
    Lock lock;
    std::string path;  // Its name, unique among all users and with a "/" at the end.
    bool is_held = false;
    std::uint64_t order = 0;
  };
  // One link of a deadlock.
  struct Wait {
    Lock wanted;
    Lock held;
  };

  // Puts it in line or, for one that has a fence, among the holders. Its thread must not be
  // waiting. If it would deadlock it is not added, and the cycle is returned.
  std::vector<Wait> add(Lock lock, std::string path);
  void remove(LockId id);

  // Grants all that can now be granted, in order. `on_grant` gives each its fence.
  void grant(const std::function<void(Lock&)>& on_grant);

  const Entry* find(LockId id) const;
  std::vector<LockId> locks_of(MemberId member) const;
  bool is_waiting(MemberId member, std::uint64_t thread) const;
  // A lock that is in its way, held if any such is.
  const Entry* obstacle_to(LockId id) const;
  const std::map<std::uint64_t, Entry>& entries() const { return entries_; }  // By `order`.

 private:
  using Thread = std::pair<MemberId, std::uint64_t>;
  using Visitor = std::function<bool(const Entry&)>;

  static Thread thread_of(const Entry& entry) { return {entry.lock.id.member, entry.lock.thread}; }

  // Visits the locks that are held or earlier and conflict with `waiter`, until `visit` is true.
  bool any_in_the_way(const Entry& waiter, const Visitor& visit) const;
  const Entry* wait_of(Thread thread) const;
  bool can_grant(const Entry& waiter) const;
  std::vector<Wait> find_cycle(const Entry& waiter) const;

  std::map<std::uint64_t, Entry> entries_;
  std::map<LockId, std::uint64_t> by_id_;
  std::set<std::pair<std::string, std::uint64_t>> by_path_;
  std::set<std::uint64_t> line_;
  std::map<Thread, std::uint64_t> waits_;
  std::multiset<Thread> holders_;
  std::uint64_t next_order_ = 1;
};

}  // namespace tether::core

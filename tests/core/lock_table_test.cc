// The lock table beside a plain model: a list of locks, of which every pair is compared.

#include "daemon/core/rules/lock_table.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>

namespace tether::core {
namespace {

struct Model {
  std::vector<Lock> locks;  // In the order of asking. A held one has a fence.

  static bool conflict(const Lock& a, const Lock& b) {
    return a.id.member != b.id.member && (a.is_write || b.is_write) &&
           (a.name.starts_with(b.name) || b.name.starts_with(a.name));
  }

  // Whether `waiter` cannot go on before `member` does, through locks that are held or, with
  // `in_line`, also through those that were asked for earlier.
  bool depends_on(const Lock& waiter, MemberId member, bool in_line,
                  std::set<MemberId> seen = {}) const {
    if (!seen.insert(waiter.id.member).second) return false;
    return std::ranges::any_of(locks, [&](const Lock& other) {
      const bool is_ahead = other.fence != 0 || (in_line && other.id.ticket < waiter.id.ticket);
      if (!is_ahead || !conflict(waiter, other)) return false;
      const Lock* next = wait_of(other.id.member);
      return other.id.member == member ||
             (next != nullptr && depends_on(*next, member, in_line, seen));
    });
  }

  const Lock* wait_of(MemberId member) const {
    const auto found = std::ranges::find_if(
        locks, [&](const Lock& lock) { return lock.id.member == member && lock.fence == 0; });
    return found != locks.end() ? &*found : nullptr;
  }

  // Only one who holds something may pass an earlier one, and only one that waits for it.
  bool may_have(const Lock& waiter) const {
    const bool is_holder = std::ranges::any_of(locks, [&](const Lock& lock) {
      return lock.id.member == waiter.id.member && lock.fence != 0;
    });
    return std::ranges::none_of(locks, [&](const Lock& other) {
      if (!conflict(waiter, other)) return false;
      return other.fence != 0 || (other.id.ticket < waiter.id.ticket &&
                                  !(is_holder && depends_on(other, waiter.id.member, true)));
    });
  }
};

class Both {
 public:
  void ask(MemberId member, const std::string& path, bool is_write) {
    if (model_.wait_of(member) != nullptr) return;
    const Lock lock{.id = {member, ++tickets_}, .name = path, .is_write = is_write};
    const std::vector<LockTable::Wait> cycle = table_.add(lock, path);
    RC_ASSERT(cycle.empty() != model_.depends_on(lock, member, false));
    if (cycle.empty()) {
      model_.locks.push_back(lock);
      return grant();
    }
    for (std::size_t i = 0; i < cycle.size(); ++i) {
      RC_ASSERT(Model::conflict(cycle[i].wanted, cycle[i].held));
      RC_ASSERT(number(cycle[i].held.id.member) ==
                number(cycle[(i + 1) % cycle.size()].wanted.id.member));
    }
  }

  void drop(std::size_t place) {
    if (model_.locks.empty()) return;
    const auto lock = model_.locks.begin() + place % model_.locks.size();
    table_.remove(lock->id);
    model_.locks.erase(lock);
    grant();
  }

  // Those that do not wait let go, again and again. That must get everyone their turn.
  void drain() {
    while (!model_.locks.empty()) {
      const auto free = std::ranges::find_if(model_.locks, [&](const Lock& lock) {
        return model_.wait_of(lock.id.member) == nullptr;
      });
      RC_ASSERT(free - model_.locks.begin() < std::ssize(model_.locks));
      drop(free - model_.locks.begin());
    }
    RC_ASSERT(table_.entries().empty());
  }

 private:
  void grant() {
    table_.grant([&](Lock& granted) {
      Lock& known = *std::ranges::find(model_.locks, granted.id, &Lock::id);
      RC_ASSERT(model_.may_have(known));
      known.fence = granted.fence = 1;
    });
    for (const Lock& lock : model_.locks) RC_ASSERT(lock.fence != 0 || !model_.may_have(lock));
  }

  LockTable table_;
  Model model_;
  std::uint64_t tickets_ = 0;
};

TEST(LockTable, GrantsAndRefusesExactlyAsTheModelDoes) {
  const std::vector<std::string> paths{"0/", "0/a/", "0/a/b/", "0/a/c/", "0/ab/"};
  EXPECT_TRUE(rc::check([&] {
    Both both;
    const auto any = rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, 600));
    for (const int move : *rc::gen::container<std::vector<int>>(any)) {
      if (move % 3 == 0) {
        both.drop(move / 3);
      } else {
        both.ask(MemberId(move / 3 % 4), paths[move / 12 % 5], move / 60 % 2 == 0);
      }
    }
    both.drain();
  }));
}

}  // namespace
}  // namespace tether::core

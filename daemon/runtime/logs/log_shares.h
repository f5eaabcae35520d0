#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "daemon/runtime/supervisor.h"

namespace tether::runtime {

// Keeps the logs of each user's live groups within `users.log_space`. Keepers tell it the size of
// their logs each second. When a user's share runs short, it lowers the limit of the running
// attempts, which cuts the longest logs first, and deletes the largest logs of those that have
// ended, for as long as these hold more than half the share. The daemon's own user has no bound.
class LogShares {
 public:
  LogShares(Supervisor& supervisor, std::uint64_t share);

  void set_share(std::uint64_t share);

  // For a log that somebody else has removed.
  void forget(const core::AttemptKey& key);

 private:
  struct Running {
    std::uint64_t bytes = 0;
    std::uint64_t limit = 0;  // What its keeper was last told. 0: nothing yet.
  };

  struct User {
    std::map<core::AttemptKey, Running> running;
    std::map<core::AttemptKey, std::uint64_t> ended;
    std::set<std::pair<std::uint64_t, core::AttemptKey>> ended_by_size;
    std::uint64_t ended_bytes = 0;

    void drop_ended(core::AttemptKey key);
  };

  User* owner_of(core::GroupId id);
  void find_old_logs(core::GroupId id);
  void note(const LogSize& log);
  void on_group_end(core::GroupId id);
  void review_soon();
  void review(User& user);

  Supervisor& supervisor_;
  std::uint64_t share_;
  std::map<std::uint32_t, User> users_;  // By account.
  Timer timer_;
  std::vector<Hold> watches_;
};

// The largest size that each of these logs may grow to, or must shrink to, to fit `room` together.
// Room that is free is divided evenly.
std::uint64_t fair_limit(std::vector<std::uint64_t> sizes, std::uint64_t room);

}  // namespace tether::runtime

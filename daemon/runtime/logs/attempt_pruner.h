#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "daemon/runtime/logs/log_shares.h"
#include "daemon/runtime/supervisor.h"

namespace tether::runtime {

// For an attempt that has ended, these remove its log, or its record too. They wait for the disk.
void remove_log(const std::string& record_path);
void remove_attempt(const std::string& record_path);

// Bounds the disk use of a task that is restarted again and again, by removing the records and logs
// of attempts between its first and its latest. It does the same for each probe, for a group's
// stacks, and for its clean-ups. docs/durability.md gives the limits.
class AttemptPruner {
 public:
  // Make it after the supervisor has recovered. Until then, reports are not stored as they come.
  AttemptPruner(Supervisor& supervisor, LogShares& shares);

  // The group's owner has been sent all the output of this attempt.
  void note_delivered(const core::AttemptKey& key);

 private:
  struct Ended {
    core::AttemptKey key;
    std::uint64_t disk_bytes = 0;
  };

  // What must be kept of one series of attempts.
  struct Wanted {
    std::uint64_t log_limit = 0;
    std::uint32_t delivered = UINT32_MAX;  // An owner still waits for the output of later ones.
    std::set<std::uint32_t> stored_stacks;
  };

  struct Series {
    std::uint32_t highest = 1;
    std::deque<Ended> on_disk;  // Oldest first, and without the first attempt.
  };

  void on_gone(const Ended& ended);
  void on_stored(const Ended& ended);
  void on_group_end(core::GroupId id);

  // These two run on `worker_`.
  void add(const Ended& ended, Series& series) const;
  void prune(Series& series, const Wanted& wanted) const;

  Supervisor& supervisor_;
  LogShares& shares_;
  Layout layout_;
  // Both maps are keyed by series_of().
  std::map<core::AttemptKey, std::uint32_t> delivered_;
  std::map<core::AttemptKey, Series> series_;  // It belongs to `worker_`.
  std::vector<Hold> watches_;
  std::optional<Workers> worker_;  // Started when it is first needed.
};

}  // namespace tether::runtime

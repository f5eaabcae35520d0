#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/core/model/changes.h"
#include "daemon/store/reader.h"

namespace tether::store {

// How much of the past is kept. A live group is never part of it.
struct HistoryLimits {
  core::Duration max_age = std::chrono::hours{24 * 30};
  std::uint64_t max_size = std::uint64_t{10} << 30;
  std::uint64_t max_events = 1'000'000;
};

// The one connection that writes. Each call is one transaction: if it throws core::Refusal, the
// database is as it was. Once it is found damaged, nothing more is written to it.
class Store : public Reader {
 public:
  // Makes the database, or migrates it, as need be.
  explicit Store(std::string path);

  void commit(const core::Changes& changes);

  // Forgets an ended group, and puts it in the trash. False if there is none such.
  bool remove(core::GroupId id);

  struct Pruned {
    std::size_t groups = 0;
    std::optional<core::WallTime> again_at;  // When there will next be something to prune.
  };
  // Does the same for the groups that ended first, while the history is past a limit, and deletes
  // the oldest events. It does a bounded amount at a time.
  Pruned prune(const HistoryLimits& limits, core::WallTime now,
               const std::set<core::GroupId>& spared);

  // Forgotten groups whose logs, tasks and items are still to be deleted.
  std::vector<core::GroupId> trash();
  // For groups whose logs are gone: deletes a bounded part of the rest. Returns those that are
  // still in the trash.
  std::vector<core::GroupId> take_out(std::vector<core::GroupId> groups);

 private:
  template <typename Work>
  void write(bool sync, Work&& work);
  void write_group(const core::GroupChanges& group);
  void note_end(const core::GroupRun& run, core::WallTime ended_at);
  bool forget(core::GroupId group);
  bool prune_events(const HistoryLimits& limits, core::WallTime too_old);

  bool never_synced_;
  bool syncing_ = false;
  std::optional<core::Refusal> damage_;
};

}  // namespace tether::store

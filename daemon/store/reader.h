#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/model/changes.h"
#include "daemon/store/sqlite.h"

namespace tether::store {

using TaskRows = std::vector<std::pair<core::TaskIndex, core::Task>>;

// Queries, on one connection. They see what has been committed. Failures throw core::Refusal.
class Reader {
 public:
  explicit Reader(std::string path) : database_(std::move(path)) {}

  core::Snapshot snapshot();

  // The group with that id, or the newest with that name.
  std::optional<core::GroupId> find(const core::Target& target);
  std::optional<core::GroupId> find_request(const std::string& request_id);
  std::optional<core::StoredGroup> load(core::GroupId id);

  // These three read a group in parts, which agree only if it has ended.
  std::optional<core::GroupRun> load_run(core::GroupId id);
  std::optional<core::StoredGroup> load_without_tasks(core::GroupId id);
  // In order. With `notable_only`, for a batch, only those that ended badly or were retried.
  TaskRows load_tasks(core::GroupId id, core::TaskRange places, std::size_t limit,
                      bool notable_only);

  // Newest first, from just below `before`.
  std::vector<core::GroupRun> ended_groups(core::GroupId before, std::size_t limit);

  // Live and ended ones, oldest first, from `first` on.
  void for_each_group(
      core::GroupId first,
      const std::function<void(const core::GroupSpec&, const core::GroupRun&)>& visit);

  // Oldest first, from just after `since`.
  std::vector<core::LoggedEvent> events(std::optional<core::GroupId> group, std::uint64_t since,
                                        std::size_t limit);
  // The first and the last `count` of them, without the starts and successes of tasks.
  std::vector<core::LoggedEvent> notable_events(core::GroupId group, std::size_t count);
  std::uint64_t oldest_event();

 protected:
  Database& database() { return database_; }

 private:
  std::optional<core::StoredGroup> load_rows(core::GroupId id, bool with_tasks = true);

  Database database_;
};

}  // namespace tether::store

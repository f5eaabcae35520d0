#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/model/changes.h"
#include "daemon/store/sqlite.h"

namespace tether::store {

// Queries, on one connection. They see what has been committed. Failures throw core::Refusal.
class Reader {
 public:
  explicit Reader(std::string path) : database_(std::move(path)) {}

  core::Snapshot snapshot();

  // The group with that id, or the newest with that name.
  std::optional<core::GroupId> find(const core::Target& target);
  std::optional<core::GroupId> find_request(const std::string& request_id);
  std::optional<core::StoredGroup> load(core::GroupId id);

  // Newest first, from just below `before`.
  std::vector<core::GroupRun> ended_groups(core::GroupId before, std::size_t limit);

  // Live and ended ones, oldest first, from `first` on.
  void for_each_group(
      core::GroupId first,
      const std::function<void(const core::GroupSpec&, const core::GroupRun&)>& visit);

  // Oldest first, from just after `since`.
  std::vector<core::LoggedEvent> events(std::optional<core::GroupId> group, std::uint64_t since,
                                        std::size_t limit);
  std::uint64_t oldest_event();

 protected:
  Database& database() { return database_; }

 private:
  std::optional<core::StoredGroup> load_rows(core::GroupId id);

  Database database_;
};

}  // namespace tether::store

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/model/group.h"
#include "daemon/store/reader.h"

namespace tether::runtime {

// The tasks that a caller is going to look at.
struct TaskChoice {
  core::TaskIndex first = 0;
  core::TaskIndex count = UINT32_MAX;
  bool notable_only = false;  // Only those that have ended badly, or were retried, are counted.
  std::string name{};         // In place of the above: the tasks of this name.
};

// Of a large batch that has ended, only the chosen tasks before `end` are loaded. All others look
// skipped, though the group's counts are right.
struct LoadedGroup {
  std::shared_ptr<const core::Group> group;
  core::TaskIndex end = UINT32_MAX;
};

// Builds groups from the store's rows, for one thread. It keeps the last that has ended, so that a
// client which pages through it loads each row once.
class StoredGroups {
 public:
  // Nothing if there is no such group.
  std::optional<LoadedGroup> load(store::Reader& reader, core::GroupId id,
                                  const TaskChoice& choice);

  // Frees what is kept.
  void clear() { *this = {}; }

 private:
  std::optional<LoadedGroup> load_whole(store::Reader& reader, core::GroupId id);
  bool load_head(store::Reader& reader, core::GroupId id);

  std::shared_ptr<const core::Group> whole_;
  std::shared_ptr<core::Group> part_;
  std::vector<core::TaskIndex> tasks_of_part_;
};

}  // namespace tether::runtime

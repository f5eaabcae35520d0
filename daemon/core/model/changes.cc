#include "daemon/core/model/changes.h"

#include <algorithm>
#include <iterator>

namespace tether::core {
namespace {

template <typename Map>
void overwrite(Map& rows, Map& later) {
  for (auto& [key, row] : later) rows.insert_or_assign(key, std::move(row));
}

}  // namespace

void Changes::merge(Changes later) {
  for (auto& [id, changed] : later.groups) {
    GroupChanges& group = groups[id];
    if (changed.spec) group.spec = std::move(changed.spec);
    if (changed.revised_spec) group.revised_spec = std::move(changed.revised_spec);
    group.run = std::move(changed.run);
    overwrite(group.task_specs, changed.task_specs);
    overwrite(group.tasks, changed.tasks);
    overwrite(group.resources, changed.resources);
    std::move(changed.items.begin(), changed.items.end(), std::back_inserter(group.items));
  }
  overwrite(members, later.members);
  overwrite(queues, later.queues);
  events.insert(events.end(), std::make_move_iterator(later.events.begin()),
                std::make_move_iterator(later.events.end()));
  if (later.counters) counters = later.counters;
  if (later.boot_id) boot_id = std::move(later.boot_id);
  needs_sync = needs_sync || later.needs_sync;
}

void Changes::forget(GroupId group) {
  groups.erase(group);
  std::erase_if(events, [&](const LoggedEvent& event) { return event.group == group; });
}

}  // namespace tether::core

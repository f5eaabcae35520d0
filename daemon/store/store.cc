#include "daemon/store/store.h"

#include <algorithm>

#include "daemon/store/rows.h"
#include "daemon/store/schema.h"

namespace tether::store {
namespace {

constexpr std::size_t kMostPrunedGroups = 200;
constexpr std::int64_t kMostPrunedEvents = 10'000;
// Near enough for a limit: the blocks of a record and of a log's end, and the task's rows.
constexpr std::int64_t kBytesPerTask = 8 << 10;
// An item has no files of its own, unless its log is long or it was retried.
constexpr std::int64_t kBytesPerItem = 1 << 10;
// To delete so many takes a few milliseconds, for which commits wait.
constexpr std::int64_t kMostDeletedRows = 1000;

}  // namespace

Store::Store(std::string path) : Reader(std::move(path)), never_synced_(open_schema(database())) {
  database().allow_checkpoint_on_close(true);
}

template <typename Work>
void Store::write(bool sync, Work&& work) {
  if (damage_) throw core::Refusal{*damage_};
  try {
    if (sync != syncing_) {
      database().run_script(sync ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
      syncing_ = sync;
    }
    if (sync && never_synced_) {
      // A commit syncs only the WAL, which is worth nothing without the file that it belongs to.
      database().run_script("PRAGMA wal_checkpoint");
      never_synced_ = false;
    }
    database().transact(std::forward<Work>(work));
  } catch (const core::Refusal& refusal) {
    if (refusal.code == core::Refusal::Code::damaged) {
      damage_ = refusal;
      database().allow_checkpoint_on_close(false);
    }
    throw;
  }
}

void Store::commit(const core::Changes& changes) {
  Database& db = database();
  write(changes.needs_sync, [&] {
    for (const auto& [id, group] : changes.groups) write_group(group);
    for (const auto& [id, member] : changes.members) {
      if (member) db.execute("REPLACE INTO members VALUES (?, ?)", key(id), Blob{encode(*member)});
      if (!member) db.execute("DELETE FROM members WHERE id = ?", key(id));
    }
    for (const auto& [name, settings] : changes.queues) {
      if (settings) db.execute("REPLACE INTO queues VALUES (?, ?)", name, Blob{encode(*settings)});
      if (!settings) db.execute("DELETE FROM queues WHERE name = ?", name);
    }
    for (const core::LoggedEvent& event : changes.events) {
      db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", key(event.time),
                 key(event.group), event.task, event.type, event.state, event.message,
                 key(event.account));
    }
    if (changes.counters) {
      db.execute("REPLACE INTO meta VALUES ('counters', ?)", Blob{encode(*changes.counters)});
    }
    if (changes.boot_id) db.execute("REPLACE INTO meta VALUES ('boot_id', ?)", *changes.boot_id);
  });
}

void Store::write_group(const core::GroupChanges& group) {
  Database& db = database();
  const std::int64_t id = key(group.run.id);
  if (group.spec) {
    db.execute(
        "INSERT INTO groups (id, account, name, request_id, run)"
        " VALUES (?, ?, nullif(?, ''), nullif(?, ''), ?)",
        id, key(group.run.account), group.spec->name, group.spec->request_id,
        Blob{encode(group.run)});
    db.execute("INSERT INTO group_specs VALUES (?, ?)", id, Blob{encode(*group.spec)});
  } else {
    db.execute("UPDATE groups SET run = ? WHERE id = ?", Blob{encode(group.run)}, id);
  }
  if (group.revised_spec) {
    db.execute("UPDATE group_specs SET spec = ? WHERE group_id = ?",
               Blob{encode(*group.revised_spec)}, id);
  }
  for (const auto& [place, spec] : group.task_specs) {
    db.execute("REPLACE INTO task_specs VALUES (?, ?, ?)", id, key(place), Blob{encode(spec)});
  }
  for (const core::AddedItems& added : group.items) {
    db.execute("REPLACE INTO added_items VALUES (?, ?, ?)", id, key(added.first_item),
               Blob{encode(added)});
  }
  for (const auto& [place, task] : group.tasks) {
    db.execute("REPLACE INTO tasks VALUES (?, ?, ?, ?)", id, key(place), Blob{encode(task)},
               std::int64_t{group.run.is_batch && is_notable(task) ? 1 : 0});
  }
  for (const auto& [resource_id, resource] : group.resources) {
    if (resource) {
      db.execute("REPLACE INTO resources VALUES (?, ?, ?)", id, key(resource_id),
                 Blob{encode(*resource)});
    } else {
      db.execute("DELETE FROM resources WHERE group_id = ? AND id = ?", id, key(resource_id));
    }
  }
  if (has_ended(group.run.state)) {
    note_end(group.run, group.run.ended_at.value_or(group.run.created_at));
  }
}

void Store::note_end(const core::GroupRun& run, core::WallTime ended_at) {
  Database& db = database();
  const std::int64_t id = key(run.id);
  if (db.integer("SELECT ended_at IS NULL FROM groups WHERE id = ?", id) == 0) return;
  const std::int64_t bytes =
      key(run.totals.disk_bytes) +
      (run.is_batch ? kBytesPerItem : kBytesPerTask) *
          (run.counts.total() + run.counts.removed - run.counts.skipped) +
      (run.is_batch
           ? kBytesPerTask * db.integer("SELECT count(*) FROM tasks INDEXED BY notable_tasks"
                                        " WHERE may_be_notable AND group_id = ?",
                                        id)
           : 0) +
      db.integer("SELECT length(spec) FROM group_specs WHERE group_id = ?", id) +
      db.integer("SELECT sum(length(spec)) FROM task_specs WHERE group_id = ?", id) +
      (run.is_batch
           ? db.integer("SELECT sum(length(items)) FROM added_items WHERE group_id = ?", id)
           : 0);
  db.execute("UPDATE groups SET ended_at = ?, bytes = ? WHERE id = ?", key(ended_at), bytes, id);
  db.execute(
      "INSERT INTO history_sizes VALUES (?, ?) ON CONFLICT DO UPDATE SET bytes = bytes + "
      "excluded.bytes",
      key(run.account), bytes);
}

bool Store::remove(core::GroupId id) {
  bool removed = false;
  write(false, [&] { removed = forget(id); });
  return removed;
}

bool Store::forget(core::GroupId group) {
  Database& db = database();
  const std::int64_t id = key(group);
  if (db.integer("SELECT ended_at IS NOT NULL FROM groups WHERE id = ?", id) == 0) return false;
  db.execute(
      "UPDATE history_sizes SET bytes = history_sizes.bytes - groups.bytes FROM groups"
      " WHERE groups.id = ? AND groups.account = history_sizes.account",
      id);
  for (const char* sql :
       {"DELETE FROM groups WHERE id = ?", "DELETE FROM group_specs WHERE group_id = ?",
        "DELETE FROM task_specs WHERE group_id = ?", "DELETE FROM resources WHERE group_id = ?",
        "REPLACE INTO trash VALUES (?)"}) {
    db.execute(sql, id);
  }
  return true;
}

Store::Pruned Store::prune(const HistoryLimits& limits, core::WallTime now,
                           const std::set<core::GroupId>& spared) {
  Database& db = database();
  Pruned pruned;
  write(false, [&] {
    std::int64_t excess = -key(limits.max_size);
    std::map<std::int64_t, std::int64_t> sizes;  // By account.
    for (Query rows = db.query("SELECT account, bytes FROM history_sizes"); rows.next();) {
      excess += sizes[rows.integer(0)] = rows.integer(1);
    }
    std::vector<core::GroupId> doomed;
    bool has_passed_over = false;
    for (Query rows = db.query("SELECT id, ended_at, bytes, account FROM groups WHERE ended_at IS "
                               "NOT NULL ORDER BY ended_at");
         !pruned.again_at && rows.next();) {
      const core::GroupId id{static_cast<std::uint64_t>(rows.integer(0))};
      const core::WallTime expiry{core::Duration{rows.integer(1)} + limits.max_age};
      if (expiry > now && excess <= 0) {
        pruned.again_at = expiry;
      } else if (doomed.size() == kMostPrunedGroups) {
        pruned.again_at = now;
      } else if (std::int64_t& size = sizes[rows.integer(3)];
                 expiry > now && std::ranges::any_of(sizes, [&](const auto& other) {
                   return other.second > size;
                 })) {
        has_passed_over = true;  // Whoever holds the most makes room.
      } else {
        size -= rows.integer(2);
        // One that is spared will go soon, so no newer one goes in its place.
        if (!spared.contains(id)) doomed.push_back(id);
        excess -= rows.integer(2);
      }
    }
    if (has_passed_over && !doomed.empty()) pruned.again_at = now;
    for (const core::GroupId id : doomed) forget(id);
    pruned.groups = doomed.size();
    if (prune_events(limits, now - limits.max_age)) pruned.again_at = now;
  });
  return pruned;
}

// Returns whether there may be more to do.
bool Store::prune_events(const HistoryLimits& limits, core::WallTime too_old) {
  Database& db = database();
  const std::int64_t oldest = key(oldest_event());
  const std::int64_t newest = db.integer("SELECT max(seq) FROM events");
  const std::int64_t bound = std::min(oldest + kMostPrunedEvents, newest);
  // Age takes nothing from the story of a group that is still there.
  const std::int64_t first_wanted = db.integer(
      "SELECT seq FROM events WHERE time >= ? OR seq >= ? OR group_id IN (SELECT id FROM groups)"
      " ORDER BY seq LIMIT 1",
      key(too_old), bound);
  const std::int64_t keep_from =
      std::min(bound, std::max(first_wanted, newest - key(limits.max_events) + 1));
  if (keep_from > oldest) db.execute("DELETE FROM events WHERE seq < ?", keep_from);
  return keep_from == oldest + kMostPrunedEvents;
}

std::vector<core::GroupId> Store::trash() {
  std::vector<core::GroupId> ids;
  for (Query rows = database().query("SELECT group_id FROM trash"); rows.next();) {
    ids.push_back(core::GroupId{static_cast<std::uint64_t>(rows.integer(0))});
  }
  return ids;
}

std::vector<core::GroupId> Store::take_out(std::vector<core::GroupId> groups) {
  Database& db = database();
  write(false, [&] {
    std::int64_t room = kMostDeletedRows;
    for (; !groups.empty(); groups.pop_back()) {
      for (const char* sql :
           {"DELETE FROM tasks WHERE group_id = ?1"
            " AND place IN (SELECT place FROM tasks WHERE group_id = ?1 LIMIT ?2)",
            "DELETE FROM added_items WHERE rowid IN"
            " (SELECT rowid FROM added_items WHERE group_id = ?1 LIMIT ?2)"}) {
        db.execute(sql, key(groups.back()), room);
        if ((room -= db.integer("SELECT changes()")) == 0) return;
      }
      db.execute("DELETE FROM trash WHERE group_id = ?", key(groups.back()));
    }
  });
  return groups;
}

}  // namespace tether::store

#include "daemon/store/reader.h"

#include <algorithm>
#include <iterator>

#include "daemon/store/rows.h"

namespace tether::store {
namespace {

std::optional<core::GroupId> first_id(Query rows) {
  if (!rows.next()) return std::nullopt;
  return core::GroupId{static_cast<std::uint64_t>(rows.integer(0))};
}

std::vector<core::LoggedEvent> events_in(Query rows) {
  std::vector<core::LoggedEvent> events;
  while (rows.next()) {
    events.push_back({.seq = static_cast<std::uint64_t>(rows.integer(0)),
                      .time = core::WallTime{core::Duration{rows.integer(1)}},
                      .group = core::GroupId{static_cast<std::uint64_t>(rows.integer(2))},
                      .task = std::string{rows.bytes(3)},
                      .type = std::string{rows.bytes(4)},
                      .state = std::string{rows.bytes(5)},
                      .message = std::string{rows.bytes(6)},
                      .account = static_cast<std::uint32_t>(rows.integer(7))});
  }
  return events;
}

// Completes the spec of a batch with the items that its row lacks. False if the rows disagree.
bool load_added_items(Database& database, core::GroupId id, core::TaskSpec& spec) {
  for (Query rows = database.query("SELECT items FROM added_items"
                                   " WHERE group_id = ? AND first_item >= ? ORDER BY first_item",
                                   key(id), key(spec.items.size()));
       rows.next();) {
    auto added = decode_column<core::AddedItems>(database, rows, 0);
    if (added.first_item != spec.items.size() || spec.in_group.places.empty()) return false;
    const auto count = static_cast<core::TaskIndex>(added.items.size());
    spec.in_group.add_place({added.first_task, added.first_task + count});
    std::move(added.items.begin(), added.items.end(), std::back_inserter(spec.items));
  }
  return true;
}

}  // namespace

core::Snapshot Reader::snapshot() {
  core::Snapshot snapshot;
  if (Query row = database_.query("SELECT value FROM meta WHERE key = 'counters'"); row.next()) {
    snapshot.counters = decode_column<core::Counters>(database_, row, 0);
  }
  if (Query row = database_.query("SELECT value FROM meta WHERE key = 'boot_id'"); row.next()) {
    snapshot.boot_id = row.bytes(0);
  }
  for (Query rows = database_.query("SELECT member FROM members ORDER BY id"); rows.next();) {
    snapshot.members.push_back(decode_column<core::Member>(database_, rows, 0));
  }
  for (Query rows = database_.query("SELECT name, settings FROM queues"); rows.next();) {
    snapshot.queues.emplace(rows.bytes(0), decode_column<core::QueueSettings>(database_, rows, 1));
  }
  Query live = database_.query(
      "SELECT id FROM groups INDEXED BY groups_by_end WHERE ended_at IS NULL ORDER BY id");
  while (live.next()) {
    if (auto group = load_rows(core::GroupId{static_cast<std::uint64_t>(live.integer(0))})) {
      snapshot.live_groups.push_back(std::move(*group));
    }
  }
  return snapshot;
}

std::optional<core::GroupId> Reader::find(const core::Target& target) {
  return first_id(target.id ? database_.query("SELECT id FROM groups WHERE id = ?", key(*target.id))
                            : database_.query("SELECT id FROM groups WHERE account = ? AND name = ?"
                                              " ORDER BY id DESC LIMIT 1",
                                              key(target.account), target.name));
}

std::optional<core::GroupId> Reader::find_request(const std::string& request_id) {
  return first_id(database_.query("SELECT id FROM groups WHERE request_id = ?", request_id));
}

std::optional<core::StoredGroup> Reader::load(core::GroupId id) {
  std::optional<core::StoredGroup> group;
  database_.transact([&] { group = load_rows(id); });
  return group;
}

std::optional<core::GroupRun> Reader::load_run(core::GroupId id) {
  Query row = database_.query("SELECT run FROM groups WHERE id = ?", key(id));
  if (!row.next()) return std::nullopt;
  return decode_column<core::GroupRun>(database_, row, 0);
}

std::optional<core::StoredGroup> Reader::load_without_tasks(core::GroupId id) {
  std::optional<core::StoredGroup> group;
  database_.transact([&] { group = load_rows(id, false); });
  return group;
}

TaskRows Reader::load_tasks(core::GroupId id, core::TaskRange places, std::size_t limit,
                            bool notable_only) {
  const char* sql =
      notable_only ? "SELECT place, task FROM tasks INDEXED BY notable_tasks WHERE may_be_notable"
                     " AND group_id = ? AND place >= ? AND place < ? ORDER BY place"
                   : "SELECT place, task FROM tasks"
                     " WHERE group_id = ? AND place >= ? AND place < ? ORDER BY place";
  TaskRows tasks;
  for (Query rows = database_.query(sql, key(id), key(places.begin), key(places.end));
       tasks.size() < limit && rows.next();) {
    auto task = decode_column<core::Task>(database_, rows, 1);
    if (notable_only && !is_notable(task)) continue;
    tasks.emplace_back(static_cast<core::TaskIndex>(rows.integer(0)), std::move(task));
  }
  return tasks;
}

std::optional<core::StoredGroup> Reader::load_rows(core::GroupId id, bool with_tasks) {
  core::StoredGroup group;
  Query head = database_.query(
      "SELECT run, spec FROM groups LEFT JOIN group_specs ON group_id = id WHERE id = ?", key(id));
  if (!head.next()) return std::nullopt;
  group.run = decode_column<core::GroupRun>(database_, head, 0);
  group.spec = decode_column<core::GroupSpec>(database_, head, 1);

  for (Query rows = database_.query("SELECT spec FROM task_specs WHERE group_id = ? ORDER BY place",
                                    key(id));
       rows.next();) {
    group.task_specs.push_back(decode_column<core::TaskSpec>(database_, rows, 0));
  }
  bool consistent = group.task_specs.empty() || !group.task_specs[0].is_batch() ||
                    load_added_items(database_, id, group.task_specs[0]);
  std::uint64_t task_count = 0;
  core::TaskIndex highest_place = 0;
  for (const core::TaskSpec& spec : group.task_specs) {
    if (spec.in_group.places.empty()) task_count += spec.count();
    for (const core::TaskRange place : spec.in_group.places) {
      task_count += place.size();
      highest_place = std::max({highest_place, place.begin, place.end});
    }
  }
  const core::TaskCounts& counts = group.run.counts;
  consistent = consistent && group.run.id == id && task_count == counts.total() + counts.removed &&
               highest_place <= task_count;
  if (with_tasks) group.tasks = load_tasks(id, {0, UINT32_MAX}, SIZE_MAX, false);
  consistent = consistent && (group.tasks.empty() || group.tasks.back().first < task_count);
  if (!consistent) {
    database_.fail_damaged("the rows of group " + std::to_string(key(id)) + " disagree");
  }
  for (Query rows = database_.query("SELECT resource FROM resources WHERE group_id = ?", key(id));
       rows.next();) {
    group.resources.push_back(decode_column<core::Resource>(database_, rows, 0));
  }
  return group;
}

std::vector<core::GroupRun> Reader::ended_groups(core::GroupId before, std::size_t limit) {
  std::vector<core::GroupRun> runs;
  for (Query rows =
           database_.query("SELECT run FROM groups NOT INDEXED"
                           " WHERE id < ? AND ended_at IS NOT NULL ORDER BY id DESC LIMIT ?",
                           key(before), key(limit));
       rows.next();) {
    runs.push_back(decode_column<core::GroupRun>(database_, rows, 0));
  }
  return runs;
}

void Reader::for_each_group(
    core::GroupId first,
    const std::function<void(const core::GroupSpec&, const core::GroupRun&)>& visit) {
  for (Query rows = database_.query("SELECT spec, run FROM groups JOIN group_specs ON group_id = id"
                                    " WHERE id >= ? ORDER BY id",
                                    key(first));
       rows.next();) {
    visit(decode_column<core::GroupSpec>(database_, rows, 0),
          decode_column<core::GroupRun>(database_, rows, 1));
  }
}

std::vector<core::LoggedEvent> Reader::events(std::optional<core::GroupId> group,
                                              std::uint64_t since, std::size_t limit) {
  return events_in(group
                       ? database_.query("SELECT * FROM events WHERE group_id = ? AND seq > ?"
                                         " ORDER BY seq LIMIT ?",
                                         key(*group), key(since), key(limit))
                       : database_.query("SELECT * FROM events WHERE seq > ? ORDER BY seq LIMIT ?",
                                         key(since), key(limit)));
}

// SQLite uses a partial index only for a query that repeats its condition.
std::vector<core::LoggedEvent> Reader::notable_events(core::GroupId group, std::size_t count) {
  return events_in(database_.query(R"sql(
    WITH notable AS NOT MATERIALIZED (
      SELECT * FROM events INDEXED BY notable_events WHERE group_id = ?1
        AND type <> 'task_started' AND (type <> 'task_ended' OR state <> 'succeeded'))
    SELECT * FROM (SELECT * FROM notable ORDER BY seq LIMIT ?2)
    UNION SELECT * FROM (SELECT * FROM notable ORDER BY seq DESC LIMIT ?2) ORDER BY seq)sql",
                                   key(group), key(count)));
}

std::uint64_t Reader::oldest_event() {
  return static_cast<std::uint64_t>(database_.integer("SELECT min(seq) FROM events"));
}

}  // namespace tether::store

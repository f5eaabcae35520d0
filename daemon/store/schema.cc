#include "daemon/store/schema.h"

#include <array>

#include "daemon/core/model/types.h"

namespace tether::store {
namespace {

// Step N takes the schema from version N to N + 1. A released step is never edited.
constexpr std::array kMigrations{R"sql(
  CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

  -- Blobs are explained in codec.h. Columns beside them repeat what queries need.
  CREATE TABLE groups (
    id INTEGER PRIMARY KEY,
    account INTEGER NOT NULL,
    name TEXT,
    request_id TEXT,
    ended_at INTEGER,  -- Null while it is live.
    bytes INTEGER NOT NULL DEFAULT 0,  -- What it adds to the history's size, once it has ended.
    run BLOB NOT NULL);
  CREATE INDEX groups_by_name ON groups (account, name) WHERE name IS NOT NULL;
  CREATE INDEX groups_by_request ON groups (request_id) WHERE request_id IS NOT NULL;
  CREATE INDEX groups_by_end ON groups (ended_at);

  CREATE TABLE group_specs (group_id INTEGER PRIMARY KEY, spec BLOB NOT NULL);
  CREATE TABLE task_specs (
    group_id INTEGER, place INTEGER, spec BLOB NOT NULL, PRIMARY KEY (group_id, place));
  CREATE TABLE tasks (
    group_id INTEGER, place INTEGER, task BLOB NOT NULL,
    PRIMARY KEY (group_id, place)) WITHOUT ROWID;
  CREATE TABLE resources (
    group_id INTEGER, id INTEGER, resource BLOB NOT NULL,
    PRIMARY KEY (group_id, id)) WITHOUT ROWID;

  -- Only the oldest are ever deleted, and never the newest, so the numbers have no gaps.
  CREATE TABLE events (
    seq INTEGER PRIMARY KEY, time INTEGER, group_id INTEGER,
    task TEXT, type TEXT, state TEXT, message TEXT, account INTEGER);
  CREATE INDEX events_by_group ON events (group_id);

  -- Groups that are forgotten, but whose logs may still be on disk.
  CREATE TABLE trash (group_id INTEGER PRIMARY KEY);

  CREATE TABLE members (id INTEGER PRIMARY KEY, member BLOB NOT NULL);
  CREATE TABLE queues (name TEXT PRIMARY KEY, settings BLOB NOT NULL) WITHOUT ROWID;

  -- The sum of groups.bytes.
  CREATE TABLE history_sizes (account INTEGER PRIMARY KEY, bytes INTEGER NOT NULL);
)sql",
                                 R"sql(
  -- Items that a group's first task spec got after its row was written. The row has those before
  -- `first_item`, and has these too if it was written again.
  CREATE TABLE added_items (
    group_id INTEGER, first_item INTEGER, items BLOB NOT NULL, PRIMARY KEY (group_id, first_item));
)sql",
                                 R"sql(
  -- These two find what went wrong in a large batch without a look at all that went well. A task is
  -- notable if it is of a batch, and has ended badly or been retried. For older rows that is unknown.
  ALTER TABLE tasks ADD COLUMN may_be_notable INTEGER NOT NULL DEFAULT 1;
  CREATE INDEX notable_tasks ON tasks (group_id, place) WHERE may_be_notable;
  CREATE INDEX notable_events ON events (group_id)
    WHERE type <> 'task_started' AND (type <> 'task_ended' OR state <> 'succeeded');
)sql"};

// Reading all of a larger one would slow every start. Damage in it is found when it is reached.
constexpr std::int64_t kLargestChecked = 2 << 20;

void check_integrity(Database& database) {
  if (database.integer("PRAGMA page_count") * database.integer("PRAGMA page_size") >
      kLargestChecked) {
    return;
  }
  Query result = database.query("PRAGMA quick_check(1)");
  if (result.next() && result.bytes(0) != "ok") {
    const std::string_view problem = result.bytes(0);
    database.fail_damaged(std::string{problem.substr(problem.rfind('\n') + 1)});
  }
}

}  // namespace

bool open_schema(Database& database) {
  const std::int64_t version = database.integer("PRAGMA user_version");
  const auto ours = static_cast<std::int64_t>(kMigrations.size());
  if (version > ours) {
    throw core::Refusal{core::Refusal::Code::wrong_state,
                        "the database " + database.path() +
                            " is from a newer tether (schema version " + std::to_string(version) +
                            "; this one knows up to " + std::to_string(ours) +
                            "). It is left as it is: run the newer tetherd"};
  }
  if (version < 0 || (version == 0 && database.integer("SELECT count(*) FROM sqlite_schema") > 0)) {
    database.fail_damaged("it is not a tether database");
  }
  check_integrity(database);
  // A new database holds no promise yet, and is synced along with the first one.
  if (version == 0) database.run_script("PRAGMA synchronous = OFF");
  database.run_script("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608");
  for (std::int64_t step = version; step < ours; ++step) {
    database.transact([&] {
      database.run_script(kMigrations.at(static_cast<std::size_t>(step)));
      database.run_script("PRAGMA user_version = " + std::to_string(step + 1));
    });
  }
  database.run_script("PRAGMA synchronous = NORMAL");
  return version == 0;
}

}  // namespace tether::store

#include "daemon/store/sqlite.h"

#include <sqlite3.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "daemon/core/model/types.h"

namespace tether::store {

using core::Refusal;

Query::Query(Query&& other) noexcept
    : database_(other.database_),
      statement_(std::exchange(other.statement_, nullptr)),
      bound_(other.bound_) {}

Query::~Query() { sqlite3_reset(statement_); }

void Query::bind(std::int64_t value) { sqlite3_bind_int64(statement_, ++bound_, value); }

void Query::bind(std::string_view text) {
  sqlite3_bind_text64(statement_, ++bound_, text.empty() ? "" : text.data(), text.size(),
                      SQLITE_TRANSIENT, SQLITE_UTF8);
}

void Query::bind(Blob blob) {
  sqlite3_bind_blob64(statement_, ++bound_, blob.bytes.data(), blob.bytes.size(), SQLITE_STATIC);
}

bool Query::next() {
  const int code = sqlite3_step(statement_);
  if (code != SQLITE_ROW && code != SQLITE_DONE) database_.fail(code);
  return code == SQLITE_ROW;
}

std::int64_t Query::integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view Query::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

Database::Database(std::string path) : path_(std::move(path)), connection_(nullptr, sqlite3_close) {
  // "unix-excl" locks the file for this process and keeps the WAL's index in memory. So a daemon
  // needs no new disk space to start, and the file may be on NFS.
  sqlite3* opened = nullptr;
  const int code = sqlite3_open_v2(path_.c_str(), &opened,
                                   SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                                   "unix-excl");
  connection_.reset(opened);
  if (code != SQLITE_OK) fail(code);
  sqlite3_busy_timeout(opened, 2000);
  allow_checkpoint_on_close(false);
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
}

sqlite3_stmt* Database::prepare(const char* sql) {
  sqlite3_stmt*& statement = statements_[sql];
  if (statement != nullptr) return statement;
  const int code = sqlite3_prepare_v3(connection_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT,
                                      &statement, nullptr);
  // Our statements are right, so it is the tables that are not.
  if (code == SQLITE_ERROR) fail_damaged(sqlite3_errmsg(connection_.get()));
  if (code != SQLITE_OK) fail(code);
  return statement;
}

void Database::run_script(const std::string& sql) {
  const int code = sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr);
  if (code != SQLITE_OK) fail(code);
}

void Database::roll_back() {
  sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

void Database::allow_checkpoint_on_close(bool allow) {
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, allow ? 0 : 1, nullptr);
}

void Database::fail(int code) const {
  const std::string detail = sqlite3_errmsg(connection_.get());
  const int error = sqlite3_system_errno(connection_.get());
  const bool is_io = code == SQLITE_IOERR || code == SQLITE_CANTOPEN;
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) fail_damaged(detail);
  if (code == SQLITE_FULL || (is_io && (error == ENOSPC || error == EDQUOT))) {
    throw Refusal{Refusal::Code::over_limit,
                  "the disk that holds " + path_ + " is full (no space left on device)"};
  }
  if (code == SQLITE_BUSY) {
    throw Refusal{Refusal::Code::internal, path_ + " is locked by another program"};
  }
  throw Refusal{Refusal::Code::internal,
                "cannot use " + path_ + ": " +
                    (is_io && error != 0 ? std::generic_category().message(error) : detail)};
}

void Database::fail_damaged(const std::string& detail) const {
  throw Refusal{Refusal::Code::damaged,
                "the database " + path_ + " is damaged (" + detail +
                    "). It is left as it is: restore a copy, or move it and its -wal file aside "
                    "to start with an empty history"};
}

}  // namespace tether::store

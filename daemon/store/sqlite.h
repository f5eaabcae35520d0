// Thin RAII over SQLite. Failures throw core::Refusal, worded for the user.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace tether::store {

class Database;

struct Blob {
  std::string_view bytes;
};

// One use of a prepared statement. Bound text and blobs must outlive it.
class Query {
 public:
  Query(const Database& database, sqlite3_stmt* statement)
      : database_(database), statement_(statement) {}
  Query(Query&& other) noexcept;
  ~Query();

  void bind(std::int64_t value);
  void bind(std::string_view text);
  void bind(Blob blob);

  // False when there are no more rows.
  bool next();

  std::int64_t integer(int column) const;
  std::string_view bytes(int column) const;

 private:
  const Database& database_;
  sqlite3_stmt* statement_;
  int bound_ = 0;
};

// One connection, for one thread at a time.
class Database {
 public:
  explicit Database(std::string path);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  // `sql` is a literal: its statement is prepared once, and known again by its address.
  template <typename... Values>
  Query query(const char* sql, const Values&... values) {
    Query query{*this, prepare(sql)};
    (query.bind(values), ...);
    return query;
  }

  template <typename... Values>
  void execute(const char* sql, const Values&... values) {
    query(sql, values...).next();
  }

  // The first column of the first row; 0 if there is none.
  template <typename... Values>
  std::int64_t integer(const char* sql, const Values&... values) {
    Query rows = query(sql, values...);
    return rows.next() ? rows.integer(0) : 0;
  }

  void run_script(const std::string& sql);

  // Runs `work` in a transaction, which is rolled back if anything throws.
  template <typename Work>
  void transact(Work&& work) {
    execute("BEGIN");
    try {
      work();
      execute("COMMIT");
    } catch (...) {
      roll_back();
      throw;
    }
  }

  // Until this is called, closing the connection writes nothing to the database's own file.
  void allow_checkpoint_on_close(bool allow);

  [[noreturn]] void fail(int code) const;
  [[noreturn]] void fail_damaged(const std::string& detail) const;
  const std::string& path() const { return path_; }

 private:
  sqlite3_stmt* prepare(const char* sql);
  void roll_back();

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<const char*, sqlite3_stmt*> statements_;
};

}  // namespace tether::store

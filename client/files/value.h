// A value of a TOML file, with its line and key for error messages. Only value.cc sees the TOML
// library.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "client/files/source.h"
#include "tether/spec.h"

namespace tether::files {

// The readers throw FileError if the value is not of the type that they read.
class Value {
 public:
  // For each key that a table may have, what to do with its value.
  using Keys = std::map<std::string, std::function<void(const Value&)>>;

  // Relative paths start at `folder`. Both arguments must outlive the result.
  static Value parse(const Source& file, const std::string& folder);

  // For a table: takes over the keys of `later`. Where both have a table the two are merged, and
  // any other value is replaced.
  void override_with(Value later);

  const std::string& key() const { return key_; }
  // "FILE:LINE: tasks.web.after: ", for the start of a message.
  std::string place() const;
  [[noreturn]] void fail(const std::string& problem) const;
  // Fails with "must be WHAT, not …".
  [[noreturn]] void expected(const std::string& what) const;

  bool is_string() const { return type_ == Type::string; }
  bool is_integer() const { return type_ == Type::integer; }
  bool is_array() const { return type_ == Type::array; }
  bool is_table() const { return type_ == Type::table; }

  bool boolean() const;
  std::int64_t integer(std::int64_t lowest, std::int64_t highest) const;
  unsigned count(unsigned lowest = 1) const;
  double positive_number() const;
  const std::string& string() const;  // Not empty.
  // A string, which may be empty, or a number or boolean as it is written.
  const std::string& word() const;
  Duration duration() const;
  Duration positive_duration() const;
  std::uint64_t size() const;
  int signal() const;
  // Which of `words` it is.
  std::size_t choice(const std::vector<std::string>& words) const;
  const std::string& name() const;         // Of a group, task or queue.
  std::vector<std::string> names() const;  // Without repeats.
  std::string path() const;                // A relative one starts at the file's folder.
  // The same for messages. It is relative if the path of the file was.
  std::string shown_path() const;
  // An array of arguments, or a string for the shell.
  std::vector<std::string> command() const;
  // The value of an entry of an `env` table, whose key is the variable's name.
  const std::string& variable() const;

  // Both fail, pointing to this value, if `text` cannot serve as such a name.
  void check_name(const std::string& text) const;
  void check_variable(const std::string& text) const;

  // Of an array. Any other value counts as an array of itself.
  std::vector<const Value*> elements() const;
  // Of a table, in the file's order.
  const std::vector<Value>& entries() const;
  // Null if the table has no such key.
  const Value* find(std::string_view key) const;
  // Hands each of a table's values to its key's reader.
  void read(const Keys& keys) const;

 private:
  friend class Converter;
  enum class Type { string, integer, real, boolean, time, array, table };

  std::string described() const;

  const Source* file_ = nullptr;
  const std::string* folder_ = nullptr;
  std::size_t line_ = 1;
  std::string key_;
  std::string key_path_;  // "tasks.web.after".
  Type type_ = Type::table;
  std::string text_;
  std::int64_t integer_ = 0;
  double real_ = 0;
  std::vector<Value> children_;
};

}  // namespace tether::files

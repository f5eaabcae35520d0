// What was given to a flag on the command line. Its readers have the same names as those of a
// file's Value, so that one row of the option table can read either.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "tether/spec.h"

namespace tether::files {

// The command line is wrong.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Reads a signal's name or number. Throws UsageError.
int signal_from(const std::string& text);

// If the flag was repeated, all readers but names() and elements() take its last value. They throw
// UsageError for a value of the wrong form. What else the daemon checks, such as the bytes of a
// name, they leave to it.
class FlagValue {
 public:
  // `label` names the flag in messages. `values` must not be empty.
  FlagValue(std::string label, std::vector<std::string> values)
      : label_(std::move(label)), values_(std::move(values)) {}

  // A flag that takes no value is true by being given.
  static bool boolean() { return true; }
  std::int64_t integer(std::int64_t lowest, std::int64_t highest) const;
  unsigned count(unsigned lowest = 1) const;
  double positive_number() const;
  const std::string& string() const;  // Not empty.
  const std::string& name() const { return string(); }
  const std::vector<std::string>& names() const { return values_; }
  const std::string& path() const { return string(); }
  Duration duration() const;
  Duration positive_duration() const { return duration(); }
  std::uint64_t size() const;  // In bytes; not 0.
  int signal() const { return signal_from(string()); }
  // Which of `words` it is.
  std::size_t choice(const std::vector<std::string>& words) const;
  // One for each time that the flag was given.
  std::vector<FlagValue> elements() const;
  [[noreturn]] void fail(const std::string& problem) const;

 private:
  std::string label_;
  std::vector<std::string> values_;
};

}  // namespace tether::files

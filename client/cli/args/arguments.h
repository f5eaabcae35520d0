// What the user typed, sorted by option.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "tether/spec.h"

namespace tether::cli {

// The command line is wrong.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Options go by their long name, without dashes. Of a repeated one, the last counts. The readers
// give nothing for an option that is absent, and throw UsageError for a bad value.
struct Arguments {
  std::map<std::string, std::vector<std::string>> options;
  std::vector<std::string> operands;
  std::vector<std::string> program;     // CMD and its arguments.
  std::map<std::string, char> letters;  // Of the options that have a short form.

  bool has(const std::string& option) const { return options.contains(option); }
  // For messages: "-n/--replicas".
  std::string label(const std::string& option) const;
  std::vector<std::string> all(const std::string& option) const;
  // Never empty.
  std::optional<std::string> text(const std::string& option) const;
  std::optional<Duration> duration(const std::string& option) const;
  std::optional<std::uint64_t> number(const std::string& option, std::uint64_t lowest,
                                      std::uint64_t highest) const;
  std::optional<int> integer(const std::string& option) const;  // It may be negative.
  std::optional<double> positive_number(const std::string& option) const;
  std::optional<std::uint64_t> size(const std::string& option) const;  // In bytes; not 0.
  std::optional<int> signal(const std::string& option) const;
};

// Reads a signal's name or number. Throws UsageError.
int signal_from(const std::string& text);

}  // namespace tether::cli

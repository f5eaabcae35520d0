// What the user typed, sorted by option.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/files/flag_value.h"

namespace tether::cli {

using files::UsageError;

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
  std::optional<files::FlagValue> value(const std::string& option) const;
  // Never empty.
  std::optional<std::string> text(const std::string& option) const;
  std::optional<Duration> duration(const std::string& option) const;
  std::optional<std::uint64_t> number(const std::string& option, std::int64_t lowest,
                                      std::int64_t highest) const;
};

}  // namespace tether::cli

#include "client/cli/args/arguments.h"

namespace tether::cli {

std::string Arguments::label(const std::string& option) const {
  const auto letter = letters.find(option);
  return (letter != letters.end() ? std::string{'-', letter->second, '/'} : "") + "--" + option;
}

std::vector<std::string> Arguments::all(const std::string& option) const {
  return has(option) ? options.at(option) : std::vector<std::string>{};
}

std::optional<files::FlagValue> Arguments::value(const std::string& option) const {
  if (!has(option)) return std::nullopt;
  return files::FlagValue{label(option), options.at(option)};
}

std::optional<std::string> Arguments::text(const std::string& option) const {
  return has(option) ? std::optional{value(option)->string()} : std::nullopt;
}

std::optional<Duration> Arguments::duration(const std::string& option) const {
  return has(option) ? std::optional{value(option)->duration()} : std::nullopt;
}

std::optional<std::uint64_t> Arguments::number(const std::string& option, std::int64_t lowest,
                                               std::int64_t highest) const {
  if (!has(option)) return std::nullopt;
  return value(option)->integer(lowest, highest);
}

}  // namespace tether::cli

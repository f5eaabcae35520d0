#include "daemon/core/rules/templates.h"

#include <set>
#include <string_view>

namespace tether::core {

std::vector<std::string> entries_named(const std::vector<std::string>& entries,
                                       const std::vector<std::string>& names) {
  if (names.empty()) return {};
  const std::set<std::string_view> wanted{names.begin(), names.end()};
  std::vector<std::string> found;
  for (const std::string_view entry : entries) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string_view::npos && wanted.contains(entry.substr(0, equals))) {
      found.emplace_back(entry);
    }
  }
  return found;
}

std::vector<std::string> expand_templates(
    const std::vector<std::string>& entries,
    const std::function<std::string(const std::string&)>& value_of) {
  // Linux starts no program with so much, so the task fails whatever would follow.
  constexpr std::size_t kMostYielded = 7 << 20;
  std::size_t yielded = 0;
  std::vector<std::string> expanded;
  expanded.reserve(entries.size());
  for (std::string_view rest : entries) {
    std::string& entry = expanded.emplace_back(rest.substr(0, rest.find('=') + 1));
    rest.remove_prefix(entry.size());
    while (!rest.empty() && yielded < kMostYielded) {
      if (!rest.starts_with("${")) {
        entry += rest[0];
        rest.remove_prefix(rest.starts_with("$$") ? 2 : 1);
        continue;
      }
      const std::size_t close = rest.find('}');
      if (close == std::string_view::npos) break;
      const std::string value = value_of(std::string{rest.substr(2, close - 2)});
      yielded += value.size();
      entry += value;
      rest.remove_prefix(close + 1);
    }
    entry += rest;
  }
  return expanded;
}

}  // namespace tether::core

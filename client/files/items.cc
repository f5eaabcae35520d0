#include "client/files/items.h"

#include <fmt/format.h>

namespace tether::files {

std::vector<std::string> parse_items(const std::string& path, std::string_view bytes,
                                     Separator separator) {
  const bool in_lines = separator == Separator::newline;
  if (in_lines) bytes = without_bom(path, bytes);
  std::vector<std::string> items;
  for (std::size_t number = 1; !bytes.empty(); ++number) {
    const auto fail = [&](std::string_view problem) {
      throw FileError(fmt::format("{}:{}: {}", path, number, problem));
    };
    std::string_view item = take_line(bytes, in_lines ? '\n' : '\0');
    if (in_lines && item.ends_with('\r')) item.remove_suffix(1);
    if (item.find_first_not_of(in_lines ? " \t" : "") == std::string_view::npos) continue;
    if (item.find('\0') != std::string_view::npos) {
      fail("there is a NUL byte; if such bytes separate the items, give -0");
    }
    if (item.size() > kLongestItem) fail(too_long("an item", item.size(), kLongestItem));
    if (items.size() == kMostItems) fail("a batch may have at most 1,000,000 items; split it");
    items.emplace_back(item);
  }
  return items;
}

std::vector<std::string> read_items(const std::string& path, Separator separator) {
  return parse_items(path == "-" ? "stdin" : path, read_bytes(path, kLargestItemFile), separator);
}

}  // namespace tether::files

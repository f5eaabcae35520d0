#include "client/files/items.h"

#include <fmt/format.h>

#include <algorithm>

namespace tether::files {

void ItemParser::add(std::string_view bytes) {
  bytes_.erase(0, std::exchange(used_, 0));
  bytes_ += bytes;
}

void ItemParser::fail(std::string_view problem) const {
  throw FileError(fmt::format("{}:{}: {}", name_, line_, problem));
}

std::optional<std::string_view> ItemParser::take_line() {
  // So much is gathered of a line that is too long, to be able to say how long it is.
  constexpr std::size_t kLongestGathered = 8 * kLongestItem;
  if (used_ < bytes_.size() && std::exchange(follows_cr_, false) && bytes_[used_] == '\n') {
    ++used_;
    if (line_ == 1) cr_ends_lines_ = false;
  }
  const std::string_view rest = std::string_view{bytes_}.substr(used_);
  const std::size_t end = separator_ == Separator::nul ? rest.find('\0')
                          : cr_ends_lines_             ? rest.find_first_of("\r\n")
                                                       : rest.find('\n');
  const bool has_end = end != std::string_view::npos;
  if (rest.empty() || (!has_end && !is_finished_ && rest.size() <= kLongestGathered))
    return std::nullopt;
  ++line_;
  if (!has_end && !is_finished_ && rest.find('\0') == std::string_view::npos) {
    fail(fmt::format("an item may have at most {} bytes, and this line does not end",
                     fmt::group_digits(kLongestItem)));
  }
  used_ += has_end ? end + 1 : rest.size();
  follows_cr_ = has_end && rest[end] == '\r';
  if (line_ == 1) cr_ends_lines_ = follows_cr_;
  return rest.substr(0, end);
}

std::optional<std::string> ItemParser::take() {
  const bool in_lines = separator_ == Separator::newline;
  while (std::optional<std::string_view> item = take_line()) {
    if (in_lines && line_ == 1) item = without_bom(name_, *item);
    if (in_lines && item->ends_with('\r')) item->remove_suffix(1);
    if (item->find_first_not_of(in_lines ? kBlanks : "") == std::string_view::npos) continue;
    if (item->find('\0') != std::string_view::npos) {
      fail("there is a NUL byte; if such bytes separate the items, give -0");
    }
    if (item->size() > kLongestItem) fail(too_long("an item", item->size(), kLongestItem));
    return std::string{*item};
  }
  return std::nullopt;
}

void check_item_count(const ItemParser& parser, std::size_t count) {
  if (count >= kMostItems) parser.fail("a batch may have at most 1,000,000 items; split it");
}

std::vector<std::string> parse_items(const std::string& path, std::string_view bytes,
                                     Separator separator) {
  ItemParser parser{path, separator};
  parser.add(bytes);
  parser.finish();
  std::vector<std::string> items;
  while (std::optional<std::string> item = parser.take()) {
    check_item_count(parser, items.size());
    items.push_back(std::move(*item));
  }
  return items;
}

}  // namespace tether::files

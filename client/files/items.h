// A list of items, for a batch.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "client/files/source.h"

namespace tether::files {

// For a list that is read whole.
inline constexpr std::size_t kMostItems = 1'000'000;
inline constexpr std::size_t kLargestItemFile = 60 << 20;
// An item must fit into its variable.
inline constexpr std::size_t kLongestItem =
    kLongestArgument - std::string_view{"TETHER_ITEM="}.size();

enum class Separator { newline, nul };

// Finds the items in bytes that come piece by piece. Its first line end decides whether a CR alone
// ends a line.
class ItemParser {
 public:
  // `name` is for errors.
  ItemParser(std::string name, Separator separator)
      : name_(std::move(name)), separator_(separator) {}

  void add(std::string_view bytes);
  // No more bytes come, so the last line needs no end.
  void finish() { is_finished_ = true; }
  bool is_done() const { return is_finished_ && used_ == bytes_.size(); }

  // The next item that is not blank, if all of it has come. Throws FileError.
  std::optional<std::string> take();
  // Throws FileError, for the line of the last item.
  [[noreturn]] void fail(std::string_view problem) const;

 private:
  std::optional<std::string_view> take_line();

  std::string name_;
  Separator separator_;
  std::string bytes_;
  std::size_t used_ = 0;
  std::size_t line_ = 0;
  bool is_finished_ = false;
  bool follows_cr_ = false;
  bool cr_ends_lines_ = true;
};

// Throws FileError unless a list that is read whole has room for one more than `count` items.
void check_item_count(const ItemParser& parser, std::size_t count);

// The items that are not blank, in order. `path` is for errors. Throws FileError.
std::vector<std::string> parse_items(const std::string& path, std::string_view bytes,
                                     Separator separator);

}  // namespace tether::files

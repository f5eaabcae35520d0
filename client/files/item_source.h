// The items that the options of a batch name: those of one list, or every combination of several.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/files/items.h"
#include "common/fd.h"

namespace re2 {
class RE2;
}

namespace tether::files {

// How much to read at a time.
struct Portion {
  std::size_t items = 0;
  std::size_t bytes = 0;
  // After the first item: the longest wait for the next, and for all of them together.
  std::chrono::milliseconds pause{};
  std::chrono::milliseconds wait{};
};

// All that reads may throw FileError.
class ItemSource {
 public:
  // "-" is stdin. All lists but the first are read whole at once. `column_separator` is empty, one
  // character, or a regular expression. Throws UsageError for a bad one.
  ItemSource(const std::vector<std::string>& paths, Separator separator,
             const std::string& column_separator);
  ~ItemSource();

  // If so, the items are in the form of TaskSpec::columns.
  bool has_columns() const { return column_separator_ != nullptr || !later_lists_.empty(); }
  // Whether the first list is a pipe or the like, whose end may be far off.
  bool is_stream() const { return is_stream_; }
  bool has_ended() const { return !line_ && first_list_.is_done(); }

  // Waits for an item or for the end, and adds to `items` what comes. If this throws, they have all
  // that came before the error.
  void read(const Portion& portion, std::vector<std::string>& items);
  std::vector<std::string> read_all();

 private:
  using Clock = std::chrono::steady_clock;

  // Nothing at the end, or if none has come by then.
  std::optional<std::string> next(std::optional<Clock::time_point> until);
  bool read_more(std::optional<Clock::time_point> until);
  std::string combination();
  void add_columns(std::string_view line, std::string& item) const;

  std::string name_;  // Of the first list, for errors.
  common::Fd file_;
  bool is_stream_ = false;
  std::size_t bytes_read_ = 0;
  std::optional<std::size_t> most_bytes_;
  ItemParser first_list_;
  std::optional<std::string> line_;  // The one of the first list that is being combined.
  std::vector<std::vector<std::string>> later_lists_;
  std::vector<std::size_t> places_;  // In each of those, for the next combination.
  std::unique_ptr<re2::RE2> column_separator_;
};

}  // namespace tether::files

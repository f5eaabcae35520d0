#include "client/cli/output/prompt_line.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "client/cli/output/table.h"
#include "client/cli/screen/escapes.h"

namespace tether::cli {
namespace {

constexpr std::size_t kTabWidth = 8;

std::size_t rows_of(std::string_view line, std::size_t width) {
  std::size_t columns = 0;
  while (const std::size_t size = first_piece_size(line)) {
    std::string_view text = line[0] == kEscape ? "" : line.substr(0, size);
    for (std::size_t tab = 0; (tab = text.find('\t')) != std::string_view::npos;) {
      columns += columns_of(text.substr(0, tab));
      columns += kTabWidth - columns % width % kTabWidth;
      text.remove_prefix(tab + 1);
    }
    columns += columns_of(text);
    line.remove_prefix(size);
  }
  return std::max<std::size_t>((columns + width - 1) / width, 1);
}

}  // namespace

bool PromptLine::is_open() {
  if (options_.was_entered()) is_open_ = returned_ = false;
  return is_open_;
}

std::string PromptLine::show(std::string_view prefix, std::string_view data) {
  std::string shown;
  bool has_prefix = is_open();
  for (const char byte : data) {
    if (!has_prefix || (returned_ && byte != '\r' && byte != '\n')) shown += prefix;
    shown += byte;
    has_prefix = byte != '\n';
    returned_ = byte == '\r';
  }
  is_open_ = has_prefix;
  return shown;
}

std::string PromptLine::end() {
  const bool was_open = is_open();
  is_open_ = returned_ = false;
  return was_open ? "\n" : "";
}

// To erase the prompt and draw it again would lose what the terminal itself has echoed there, which
// we do not get before Enter. So the terminal is made to push that row down.
std::optional<std::string> PromptLine::insert_above(std::string_view line) const {
  const std::optional<TerminalSize> size = options_.screen_size();
  if (!size) return std::nullopt;
  const std::size_t rows = rows_of(line, size->columns);
  if (rows >= size->rows) return std::nullopt;
  std::string make_room;
  for (std::size_t row = 0; row < rows; ++row) make_room += "\033D";  // Down, or scroll.
  // Up again, save the cursor, insert the rows and fill them, restore the cursor, and go down.
  return fmt::format("{0}\033[{1}A\0337\r\033[{1}L{2}\r\n\0338\033[{1}B", make_room, rows, line);
}

}  // namespace tether::cli

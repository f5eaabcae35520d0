// Columns of text for people.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tether::cli {

// Printable text, padded or cut to so many columns of a terminal.
std::string fitted(const std::string& cell, std::size_t width);
// How many columns printable text takes.
std::size_t columns_of(std::string_view text);

class Table {
 public:
  // Cells may hold any bytes: control characters are spelled out.
  void add(const std::vector<std::string>& cells);

  // To fit `width`, the widest columns are cut, with an ellipsis.
  std::string render(std::optional<std::size_t> width = std::nullopt) const;

 private:
  std::vector<std::size_t> column_widths(std::optional<std::size_t> width) const;

  std::vector<std::vector<std::string>> rows_;
};

}  // namespace tether::cli

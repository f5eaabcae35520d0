#include "client/cli/output/table.h"

#include <algorithm>
#include <clocale>
#include <cwchar>
#include <numeric>
#include <string_view>

#include "common/text.h"

namespace tether::cli {
namespace {

constexpr std::size_t kGap = 2;
constexpr std::size_t kNarrowestCut = 12;

struct Span {
  std::size_t bytes = 0;
  std::size_t columns = 0;
};

// The size and width of the first character of `text`.
Span first_span(std::string_view text) {
  const common::Character character = common::first_character(text);
  if (character.code < 0x80) return {1, 1};

  // We print UTF-8 whatever the caller's locale is, so widths must come from a UTF-8 one.
  static const locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = ::uselocale(utf8);
  const int columns = ::wcwidth(static_cast<wchar_t>(character.code));
  ::uselocale(before);
  return {character.size, columns < 0 ? 1 : static_cast<std::size_t>(columns)};
}

// As much of `text` as fits.
Span measure(std::string_view text, std::size_t most_columns = SIZE_MAX) {
  Span span;
  while (span.bytes < text.size()) {
    const Span next = first_span(text.substr(span.bytes));
    if (span.columns + next.columns > most_columns) break;
    span = {span.bytes + next.bytes, span.columns + next.columns};
  }
  return span;
}

}  // namespace

std::string fitted(const std::string& cell, std::size_t width) {
  if (const Span whole = measure(cell, width); whole.bytes == cell.size()) {
    return cell + std::string(width - whole.columns, ' ');
  }
  const Span kept = measure(cell, width - 1);
  return cell.substr(0, kept.bytes) + "…" + std::string(width - 1 - kept.columns, ' ');
}

std::size_t columns_of(std::string_view text) { return measure(text).columns; }

void Table::add(const std::vector<std::string>& cells) {
  std::vector<std::string>& row = rows_.emplace_back();
  for (const std::string& cell : cells) row.push_back(common::printable(cell));
}

std::vector<std::size_t> Table::column_widths(std::optional<std::size_t> width) const {
  std::vector<std::size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], measure(row[i]).columns);
    }
  }
  if (!width || widths.empty()) return widths;
  for (std::size_t total =
           std::accumulate(widths.begin(), widths.end(), kGap * (widths.size() - 1));
       total > *width; --total) {
    std::size_t& widest = *std::max_element(widths.rbegin(), widths.rend());
    if (widest <= kNarrowestCut) break;
    --widest;
  }
  return widths;
}

std::string Table::render(std::optional<std::size_t> width) const {
  const std::vector<std::size_t> widths = column_widths(width);
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i)
      line += fitted(row[i], widths[i]).append(kGap, ' ');
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + '\n';
  }
  return text;
}

}  // namespace tether::cli

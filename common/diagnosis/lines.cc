#include "common/diagnosis/lines.h"

#include <algorithm>
#include <array>

#include "common/diagnosis/prefixes.h"
#include "common/text.h"

namespace tether::diagnosis {
namespace {

constexpr std::size_t kMostBytes = 64 << 10;
constexpr std::size_t kMostLines = 1000;
constexpr std::size_t kLongestLine = 4096;

void finish(Line& open, std::vector<Line>& lines) {
  if (open.text.empty()) return;
  const std::string plain = without_escapes(open.text);
  std::string_view text = plain;
  const std::optional<Rank> tag = take_rank(text);
  if (!trim(text).empty()) {
    lines.push_back({.text = std::string{text.substr(0, kLongestLine)},
                     .at = open.at,
                     .is_stderr = open.is_stderr,
                     .tag = tag});
  }
  open.text.clear();
}

}  // namespace

std::vector<Line> split_lines(const std::vector<OutputPiece>& output) {
  std::size_t left = 0;
  for (const OutputPiece& piece : output) left += piece.data.size();

  std::vector<Line> lines;
  std::array<Line, 2> open{Line{.is_stderr = false}, Line{.is_stderr = true}};
  for (const OutputPiece& piece : output) {
    std::string_view data = piece.data;
    if (left > kMostBytes) data.remove_prefix(std::min(data.size(), left - kMostBytes));
    left -= piece.data.size();
    Line& line = open[piece.is_stderr ? 1 : 0];
    while (!data.empty()) {
      const std::size_t end = data.find_first_of("\r\n");
      line.text += data.substr(0, end);
      line.at = piece.at;
      if (end == std::string_view::npos) break;
      finish(line, lines);
      data.remove_prefix(end + 1);
    }
  }
  for (Line& line : open) finish(line, lines);
  // An unfinished line, such as a progress bar, belongs where it was written.
  std::ranges::stable_sort(lines, {}, &Line::at);
  if (lines.size() > kMostLines) lines.erase(lines.begin(), lines.end() - kMostLines);
  for (std::size_t i = 0; i < lines.size(); ++i) lines[i].number = i + 1;
  return lines;
}

Lines pointers_to(const std::vector<Line>& lines) {
  Lines pointers;
  pointers.reserve(lines.size());
  for (const Line& line : lines) pointers.push_back(&line);
  return pointers;
}

std::string without_escapes(std::string_view text) {
  std::string plain;
  for (std::size_t start = 0; (start = text.find("\x1b[")) != std::string_view::npos;) {
    plain += text.substr(0, start);
    text.remove_prefix(start + 2);
    const auto last = std::ranges::find_if(text, [](char c) { return c >= '@' && c <= '~'; });
    text.remove_prefix(std::min<std::size_t>(last - text.begin() + 1, text.size()));
  }
  return plain += text;
}

std::string as_message(std::string_view text) {
  return common::shorten(common::to_utf8(text), 1000);
}

std::string as_line(std::string_view text) { return common::shorten(common::to_utf8(text), 300); }

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

}  // namespace tether::diagnosis

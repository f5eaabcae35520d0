#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/diagnosis/symptom.h"

namespace tether::diagnosis {

// A piece of output, cut anywhere. On a terminal, all is stdout.
struct OutputPiece {
  bool is_stderr = false;
  WallTime at;
  std::string_view data;
};

struct Line {
  std::string text;  // Not blank. Without colours, and without prefixes such as "[rank0]: ".
  WallTime at;       // Of its last byte. Zero in a log file.
  std::uint64_t number = 0;  // Later lines have greater ones.
  bool is_stderr = false;
  // PyTorch puts this before its own messages, and before an exception that nothing has caught.
  std::optional<Rank> tag;

  // The rest is set only in an Excerpt.
  bool follows_gap = false;  // The line before it was left out.
  std::uint32_t file = 0;
  std::uint64_t line_in_file = 0;  // From 1.
  std::int64_t stamp = 0;   // From the timestamp before it, if it has one. Only good for comparing.
  std::uint64_t steps = 0;  // Excerpt::File::steps when it was written.
};

using Lines = std::vector<const Line*>;

// The last lines of one process's output, in the order in which they were completed.
std::vector<Line> split_lines(const std::vector<OutputPiece>& output);

Lines pointers_to(const std::vector<Line>& lines);

std::string without_escapes(std::string_view text);
std::string_view trim(std::string_view text);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Valid UTF-8, of a length that suits a message or a line on the screen.
std::string as_message(std::string_view text);
std::string as_line(std::string_view text);

}  // namespace tether::diagnosis

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/diagnosis/diagnoser.h"

namespace tether::diagnosis {

struct Line {
  std::string text;  // Not blank. Without colours and without PyTorch's "[rank0]: ".
  bool is_stderr = false;
  WallTime at;  // Of its last byte.
};

// The last lines of the output, in the order in which they were completed.
std::vector<Line> split_lines(const std::vector<OutputPiece>& output);

std::string_view trim(std::string_view text);

}  // namespace tether::diagnosis

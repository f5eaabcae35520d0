#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "daemon/keeper/formats/log_format.h"

namespace re2 {
class RE2;
}

namespace tether::keeper {

// Finds the lines of a task's output that match an RE2 pattern. A carriage return ends a line too,
// since that is how a progress bar moves.
class LineMatcher {
 public:
  explicit LineMatcher(const std::string& pattern);
  ~LineMatcher();

  // Whether `data` ends a line that matches.
  bool ends_match(Stream stream, std::string_view data);

 private:
  std::unique_ptr<re2::RE2> pattern_;
  std::array<std::string, 2> unfinished_;  // Of stdout and stderr.
};

}  // namespace tether::keeper

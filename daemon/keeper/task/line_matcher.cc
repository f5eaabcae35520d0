#include "daemon/keeper/task/line_matcher.h"

#include <re2/re2.h>

namespace tether::keeper {
namespace {

// The rest of a line is not searched.
constexpr std::size_t kLongestMatchedLine = 4096;

}  // namespace

LineMatcher::LineMatcher(const std::string& pattern)
    : pattern_(std::make_unique<RE2>(pattern, RE2::Quiet)) {}

LineMatcher::~LineMatcher() = default;

bool LineMatcher::ends_match(Stream stream, std::string_view data) {
  std::string& line = unfinished_[stream == Stream::out ? 0 : 1];
  for (bool has_match = false;;) {
    const std::size_t end = data.find_first_of("\r\n");
    line += data.substr(0, std::min(end, kLongestMatchedLine - line.size()));
    if (end == std::string_view::npos) return has_match;
    has_match = has_match || RE2::PartialMatch(line, *pattern_);
    line.clear();
    data.remove_prefix(end + 1);
  }
}

}  // namespace tether::keeper

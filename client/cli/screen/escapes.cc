#include "client/cli/screen/escapes.h"

#include <algorithm>

namespace tether::cli {
namespace {

// After the escape, each of these begins a string that BEL or ESC \ ends.
bool begins_string(char kind) {
  return std::string_view{"]PX^_"}.find(kind) != std::string_view::npos;
}

}  // namespace

std::size_t first_piece_size(std::string_view text) {
  if (!text.starts_with(kEscape)) return std::min(text.find(kEscape), text.size());
  if (text.size() < 2) return 0;
  if (begins_string(text[1])) {
    const std::size_t end = text.find_first_of("\a\x1b", 2);
    if (end == std::string_view::npos || text.substr(end) == "\x1b") return 0;
    return text[end] == '\a' ? end + 1 : text[end + 1] == '\\' ? end + 2 : end;
  }
  const bool has_parameters = text[1] == '[';
  const char highest_inner = has_parameters ? '?' : '/';
  for (std::size_t at = has_parameters ? 2 : 1; at < text.size(); ++at) {
    if (text[at] >= ' ' && text[at] <= highest_inner) continue;
    return text[at] > highest_inner && text[at] <= '~' ? at + 1 : at;
  }
  return 0;
}

bool does_more_than_draw(std::string_view sequence) {
  if (sequence.size() < 2 || sequence[0] != kEscape) return false;
  if (sequence[1] != '[') return begins_string(sequence[1]) || sequence == "\x1bZ";
  const std::string_view rest = sequence.substr(2);
  return rest.ends_with('n') || rest.ends_with('c') || rest.ends_with('t') || rest.ends_with('x') ||
         rest.ends_with("$p") || rest == "?u" || rest == "3J" ||
         (rest.starts_with('>') && rest.ends_with('q')) ||
         (rest.starts_with('?') && rest.ends_with('m'));
}

}  // namespace tether::cli

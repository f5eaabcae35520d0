#include "client/cli/screen/screen_modes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "client/cli/screen/escapes.h"

namespace tether::cli {
namespace {

constexpr std::size_t kLongestSequence = 256;
// By the numbers that xterm gives them. First wrapping and the cursor, then the arrow keys, the
// mouse, focus and pasting.
constexpr std::array<std::string_view, 2> kUsuallyOn{"7", "25"};
constexpr std::array<std::string_view, 11> kUsuallyOff{
    "1", "9", "1000", "1002", "1003", "1004", "1005", "1006", "1015", "1016", "2004"};
constexpr std::array<std::string_view, 3> kAlternateScreens{"47", "1047", "1049"};
constexpr const char* kScreenMode = "screen";

std::size_t start_of_last_lines(std::string_view text, std::size_t lines) {
  std::size_t at = text.size();
  for (std::size_t found = 0; found < lines; ++found) {
    at = text.substr(0, at).rfind('\n');
    if (at == std::string_view::npos) return 0;
  }
  return std::min(at + 1, text.size());
}

// Where the output begins that is still to be seen.
std::size_t start_of_visible(std::string_view text, std::size_t lines) {
  ScreenModes modes;
  std::size_t switched_at = 0;
  std::size_t cleared_at = 0;
  for (std::size_t at = 0, size = 0; (size = first_piece_size(text.substr(at))) > 0; at += size) {
    const std::string_view piece = text.substr(at, size);
    const bool was_alternate = modes.on_alternate_screen();
    modes.feed(piece);
    if (modes.on_alternate_screen() != was_alternate) switched_at = at + size;
    if (piece == "\x1b[2J" || (piece == "\x1b[J" && text.substr(0, at).ends_with("\x1b[H"))) {
      cleared_at = at + size;
    }
  }
  if (modes.on_alternate_screen()) return switched_at;
  return std::max({switched_at, cleared_at, start_of_last_lines(text, lines)});
}

}  // namespace

void ScreenModes::feed(std::string_view output) {
  const std::string joined = unfinished_.empty() ? "" : unfinished_ + std::string{output};
  if (!joined.empty()) output = joined;
  while (const std::size_t size = first_piece_size(output)) {
    if (output[0] == kEscape) take(output.substr(0, size));
    output.remove_prefix(size);
  }
  unfinished_ = output.size() <= kLongestSequence ? output : "";
}

void ScreenModes::take(std::string_view sequence) {
  const std::string whole{sequence};
  if (sequence == "\x1b=" || sequence == "\x1b>") {
    return set("keypad", sequence == "\x1b=", {whole, "\x1b>"});
  }
  if (!sequence.starts_with("\x1b[") || sequence.size() < 3) return;
  const char action = sequence.back();
  std::string_view parameters = sequence.substr(2, sequence.size() - 3);
  if (action == 'm' && parameters.starts_with(">4")) {
    set("xterm keys", parameters.ends_with('1') || parameters.ends_with('2'), {whole, "\x1b[>4m"});
  } else if (action == 'u' && parameters.find_first_of("<>") == 0) {
    set("kitty keys", parameters[0] == '>', {whole, "\x1b[<u"});
  } else if (action == 'r' && !parameters.starts_with('?')) {
    // This moves the cursor, so that is saved and restored around it.
    set("margins", !parameters.empty(), {"\0337" + whole + "\0338", "\0337\033[r\0338"});
  }
  if ((action != 'h' && action != 'l') || !parameters.starts_with('?')) return;
  while (!parameters.empty()) {
    parameters.remove_prefix(1);
    const std::string number{parameters.substr(0, parameters.find(';'))};
    parameters.remove_prefix(number.size());
    const std::string on = fmt::format("\x1b[?{}h", number);
    const std::string off = fmt::format("\x1b[?{}l", number);
    if (std::ranges::count(kUsuallyOn, number) > 0) set(number, action == 'l', {off, on});
    if (std::ranges::count(kUsuallyOff, number) > 0) set(number, action == 'h', {on, off});
    if (std::ranges::count(kAlternateScreens, number) > 0)
      set(kScreenMode, action == 'h', {on, off});
  }
}

void ScreenModes::set(const std::string& name, bool is_on, Mode mode) {
  if (is_on) {
    entered_[name] = std::move(mode);
  } else {
    entered_.erase(name);
  }
}

bool ScreenModes::on_alternate_screen() const { return entered_.contains(kScreenMode); }

std::string ScreenModes::replay(std::string_view backlog, std::size_t lines) {
  const std::size_t start = start_of_visible(backlog, lines);
  feed(backlog.substr(0, start));
  std::string shown;
  for (const auto& [name, mode] : entered_) shown += mode.enter;
  backlog.remove_prefix(start);
  feed(backlog);
  // Our terminal's answer to an old question would reach the program as if it had been typed.
  while (const std::size_t size = first_piece_size(backlog)) {
    if (!does_more_than_draw(backlog.substr(0, size))) shown += backlog.substr(0, size);
    backlog.remove_prefix(size);
  }
  std::erase(shown, '\a');
  return shown += backlog;
}

std::string ScreenModes::leave() {
  std::string sequences = "\x1b[0m";
  for (const auto& [name, mode] : std::exchange(entered_, {})) sequences += mode.leave;
  unfinished_.clear();
  return sequences;
}

}  // namespace tether::cli

#include "client/cli/shape/code_filter.h"

#include <algorithm>
#include <utility>

#include "client/cli/screen/escapes.h"
#include "client/cli/shape/text_style.h"
#include "common/text.h"

namespace tether::cli {
namespace {

// A longer one is taken for text after a stray escape.
constexpr std::size_t kLongestCode = 64 << 10;
// Backspace, vertical tab, form feed, and the two that switch character sets.
constexpr std::string_view kCursorBytes = "\b\v\f\x0e\x0f";

// One search for each byte is many times faster than one for any of them.
bool has_cursor_byte(std::string_view text) {
  return std::ranges::any_of(kCursorBytes,
                             [&](char byte) { return text.find(byte) != std::string_view::npos; });
}

}  // namespace

std::string_view CodeFilter::filter(std::string_view data) {
  if (unfinished_.empty() && data.find(kEscape) == std::string_view::npos &&
      !has_cursor_byte(data)) {
    note_width(data);
    return data;
  }
  kept_.clear();
  const std::string all = std::exchange(unfinished_, {}).append(data);
  for (std::string_view rest = all; !rest.empty();) {
    std::size_t size = first_piece_size(rest);
    if (rest[0] != kEscape) {
      take_text(rest.substr(0, size));
    } else if (const std::string_view sequence = size > 0 ? rest.substr(0, size) : rest;
               sequence.size() > kLongestCode || sequence.find('\n') != std::string::npos) {
      size = 2;  // It was never ended, and must not swallow the lines that follow.
    } else if (size == 0) {
      unfinished_ = rest;
      break;
    } else {
      take_sequence(sequence);
    }
    rest.remove_prefix(size);
  }
  return kept_;
}

void CodeFilter::take_text(std::string_view text) {
  const bool is_plain = !has_cursor_byte(text);
  while (!text.empty()) {
    const std::string_view plain =
        is_plain ? text : text.substr(0, text.find_first_of(kCursorBytes));
    kept_ += plain;
    note_width(plain);
    if (plain.size() == text.size()) return;
    if (text[plain.size()] == '\b' && width_ > 0) {
      kept_ += '\b';
      --width_;
    }
    text.remove_prefix(plain.size() + 1);
  }
}

void CodeFilter::take_sequence(std::string_view sequence) {
  if (is_style_code(sequence)) {
    kept_ += sequence;
    return;
  }
  const auto is_one_of = [&](std::initializer_list<std::string_view> codes) {
    return sequence.starts_with("\x1b[") && std::ranges::count(codes, sequence.substr(2)) > 0;
  };
  const Half half = is_one_of({"G", "0G", "1G"})              ? Half::column
                    : is_one_of({"K", "0K", "2K", "J", "0J"}) ? Half::erase
                                                              : Half::none;
  if (half == Half::none) return;
  if (half_ == Half::none || half_ == half) {
    half_ = half;
  } else {
    take_text("\r");
  }
}

void CodeFilter::note_width(std::string_view text) {
  if (text.empty()) return;
  half_ = Half::none;
  const auto line_end = std::find_if(text.rbegin(), text.rend(),
                                     [](char byte) { return byte == '\n' || byte == '\r'; });
  if (line_end != text.rend()) width_ = 0;
  width_ += static_cast<std::size_t>(std::count_if(
      text.rbegin(), line_end, [](char byte) { return !common::is_utf8_continuation(byte); }));
}

}  // namespace tether::cli

#include "client/cli/shape/text_style.h"

#include <algorithm>
#include <array>

#include "client/cli/screen/escapes.h"
#include "common/parse_number.h"

namespace tether::cli {
namespace {

constexpr std::size_t kLongestParameters = 32;

// The numbers from `first` to `last` set an attribute, and `off` ends it.
struct StyleAttribute {
  unsigned key, first, last, off;
};

constexpr auto kStyleAttributes = std::to_array<StyleAttribute>({
    {1, 1, 1, 22},       // Bold.
    {2, 2, 2, 22},       // Faint.
    {3, 3, 3, 23},       // Italic.
    {4, 4, 4, 24},       // Underlined,
    {4, 21, 21, 24},     // or doubly so.
    {5, 5, 6, 25},       // Blinking.
    {7, 7, 7, 27},       // Inverse.
    {8, 8, 8, 28},       // Hidden.
    {9, 9, 9, 29},       // Struck out.
    {11, 11, 20, 10},    // Another font.
    {30, 30, 38, 39},    // The colour of the text,
    {30, 90, 97, 39},    // or a bright one.
    {40, 40, 48, 49},    // That of the background,
    {40, 100, 107, 49},  // or a bright one.
    {53, 53, 53, 55},    // Overlined.
    {58, 58, 58, 59},    // The colour of the underline.
});

// The parameters of the first attribute. A colour of the palette has three, and one in RGB five.
std::string_view first_attribute(std::string_view parameters) {
  const bool is_colour = parameters.starts_with("38;") || parameters.starts_with("48;") ||
                         parameters.starts_with("58;");
  std::size_t end = parameters.find(';');
  for (int more = !is_colour                               ? 0
                  : parameters.substr(3).starts_with("2;") ? 4
                                                           : 2;
       more > 0 && end != std::string_view::npos; --more) {
    end = parameters.find(';', end + 1);
  }
  return parameters.substr(0, end);
}

}  // namespace

bool is_style_code(std::string_view sequence) {
  return sequence.starts_with("\x1b[") && sequence.ends_with('m') &&
         sequence.find_first_not_of("0123456789;:", 2) == sequence.size() - 1;
}

bool shows_nothing(std::string_view text, std::string_view blanks) {
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    const std::size_t size = text.starts_with(kEscape) ? first_piece_size(text) : 0;
    if (size == 0) return text.empty();
    text.remove_prefix(size);
  }
}

void TextStyle::follow(std::string_view text) {
  while (const std::size_t size = first_piece_size(text)) {
    if (is_style_code(text.substr(0, size))) {
      for (std::string_view rest = text.substr(2, size - 3);;) {
        const std::string_view parameters = first_attribute(rest);
        set(parameters);
        if (parameters.size() == rest.size()) break;
        rest.remove_prefix(parameters.size() + 1);
      }
    }
    text.remove_prefix(size);
  }
}

void TextStyle::set(std::string_view parameters) {
  const std::string_view digits = parameters.substr(0, parameters.find_first_of(";:"));
  const std::optional<unsigned> number =
      digits.empty() ? 0 : common::parse_number<unsigned>(digits);
  if (!number || parameters.size() > kLongestParameters) return;
  if (number == 0U) return attributes_.clear();
  for (const StyleAttribute& attribute : kStyleAttributes) {
    if (number == attribute.off) attributes_.erase(attribute.key);
    if (number >= attribute.first && number <= attribute.last)
      attributes_[attribute.key] = parameters;
  }
}

std::string TextStyle::code() const {
  std::string codes;
  for (const auto& [key, parameters] : attributes_) codes += "\x1b[" + parameters + "m";
  return codes;
}

}  // namespace tether::cli

// Colours and other attributes of text, as the codes ESC [ … m set them.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tether::cli {

inline constexpr std::string_view kPlainStyle = "\x1b[0m";

// Whether that escape sequence is such a code.
bool is_style_code(std::string_view sequence);

// Whether `text` has nothing but escape sequences and bytes of `blanks`.
bool shows_nothing(std::string_view text, std::string_view blanks = "");

// The attributes that are in force. Its size is bounded, however many codes it has followed.
class TextStyle {
 public:
  // Takes in the codes in `text`.
  void follow(std::string_view text);

  bool is_plain() const { return attributes_.empty(); }
  // What brings this style about where the style is plain.
  std::string code() const;

 private:
  void set(std::string_view parameters);

  // The parameters that have set each attribute, by the lowest number that does.
  std::map<unsigned, std::string> attributes_;
};

}  // namespace tether::cli

// A key that is pressed together with Ctrl.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace tether::cli {

class ControlKey {
 public:
  // Reads "ctrl-q", "Ctrl+Q", "C-q" or "^Q". Nothing for any other key, nor for those that a
  // terminal sends for Escape, Tab, Enter or Backspace.
  static std::optional<ControlKey> parse(std::string_view text);

  // "Ctrl-Q".
  std::string name() const { return std::string{"Ctrl-"} + character_; }

  // Where it first comes in what a terminal has sent, or npos.
  std::size_t find_in(std::string_view keys) const;

 private:
  explicit ControlKey(char character) : character_(character) {}

  char character_;  // A letter is in upper case.
};

}  // namespace tether::cli

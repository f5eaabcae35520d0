#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace tether::cli {

// The whole terminal, for as long as it lives. SIGINT, SIGTERM and Ctrl-Z restore it too.
class Screen {
 public:
  // A key is one of these, or a character.
  enum Key : int { none = -1, escape = 27, up = 1000, down, page_up, page_down, home, end };

  // Throws std::runtime_error for a terminal that cannot do it.
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  std::size_t width() const;
  // How many lines there are between the title and the footer.
  std::size_t room() const;

  // All text must be printable. What does not fit is cut.
  void show(const std::string& title, const std::vector<std::string>& lines,
            std::optional<std::size_t> marked, const std::string& footer);
  // Returns `none` when the time is up or the terminal is resized, and 'q' if it has hung up.
  int read_key(std::chrono::milliseconds patience);
};

}  // namespace tether::cli

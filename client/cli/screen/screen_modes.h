// The modes that a program has put its terminal in, such as the alternate screen, a hidden cursor
// or mouse reports. Whoever joins that terminal must enter them, and leave them on going.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

namespace tether::cli {

class ScreenModes {
 public:
  // Takes the program's output, in pieces of any size.
  void feed(std::string_view output);

  // Feeds `backlog`, and returns what makes a terminal look as the program's does: all that is on
  // the alternate screen, or else the last so many `lines`.
  std::string replay(std::string_view backlog, std::size_t lines);

  // What puts the terminal back as a shell expects it. The modes are then forgotten.
  std::string leave();

  bool on_alternate_screen() const;

 private:
  struct Mode {
    std::string enter;
    std::string leave;
  };

  void take(std::string_view sequence);
  void set(const std::string& name, bool is_on, Mode mode);

  std::map<std::string, Mode> entered_;
  std::string unfinished_;  // The start of a sequence.
};

}  // namespace tether::cli

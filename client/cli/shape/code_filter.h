#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tether::cli {

// For a stream that shares the screen with others: takes out the codes that move the cursor, erase
// or change the terminal's state, and leaves text and colours. The pair "to the first column" and
// "erase the line", with which many progress bars redraw themselves, becomes a \r.
class CodeFilter {
 public:
  // What is left of the next piece of the stream. It has no part of a sequence, and is valid until
  // the next call, and no longer than `data`.
  std::string_view filter(std::string_view data);

  // Whether, at the start of a line, a new filter would do the same as this one.
  bool is_idle() const { return unfinished_.empty() && half_ == Half::none; }

 private:
  // Which code of that pair came last.
  enum class Half { none, column, erase };

  void take_text(std::string_view text);
  void take_sequence(std::string_view sequence);
  void note_width(std::string_view text);

  std::string unfinished_;  // The start of a sequence.
  std::string kept_;
  Half half_ = Half::none;
  std::size_t width_ = 0;  // How far a backspace may go.
};

}  // namespace tether::cli

// Among several tasks, the unfinished line of the one that reads our stdin. It is shown at once,
// since it may be a prompt, and it stays at the bottom while the others write.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "tether/spec.h"

namespace tether::cli {

struct PromptOptions {
  unsigned task_index = 0;
  bool through_pipe = false;  // Also on a stdout that is no terminal, as for `| tee`.
  // Whether the terminal has echoed an Enter since this was last called.
  std::function<bool()> was_entered;
  // Nothing if the cursor cannot be moved.
  std::function<std::optional<TerminalSize>()> screen_size;
};

// Each function that gives text gives what is to be written.
class PromptLine {
 public:
  explicit PromptLine(PromptOptions options) : options_(std::move(options)) {}

  // Whether the cursor is in the line.
  bool is_open();

  // For the task's output.
  std::string show(std::string_view prefix, std::string_view data);
  // Ends the line, if it is open.
  std::string end();
  // Puts another task's line above this one. Nothing if the terminal has no way or no room to.
  std::optional<std::string> insert_above(std::string_view line) const;

 private:
  const PromptOptions options_;
  bool is_open_ = false;
  bool returned_ = false;  // A \r came last, so more text would cover the prefix.
};

}  // namespace tether::cli

// Passes a group's output on to our own stdout and stderr, and our stdin on to it. Any of this may
// block for ever.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/foreground/output_choice.h"
#include "client/cli/foreground/output_form.h"
#include "client/cli/foreground/progress_line.h"
#include "client/cli/output/prompt_line.h"
#include "tether/group.h"

namespace tether::cli {

struct RelayOptions {
  OutputForm form;
  OutputChoice choice;
  bool notices = false;                     // Print the daemon's notices.
  bool progress_line = false;               // Where there is a terminal for it.
  std::function<void()> on_progress;        // Some output has been written, or thrown away.
  std::function<void(int)> on_write_error;  // With errno, once for each stream.
  std::optional<PromptOptions> prompt;
  std::function<void()> on_several_tasks;  // Called once, before their output is written.
};

class OutputRelay {
 public:
  explicit OutputRelay(RelayOptions options) : options_(std::move(options)) {}

  // Returns when the group has ended, as Group::read_logs does.
  std::optional<GroupStatus> follow(const Group& group);

  // Whether some output was lost. The user has then been told.
  bool lost_output() const { return lost_output_; }

 private:
  void show(const LogBatch& batch, LineShaper& shaper);
  void deliver(OutputStream stream, std::string_view data);
  void write(OutputStream stream, std::string_view data);
  void tell(const std::string& message);

  const RelayOptions options_;
  std::optional<ProgressLine> progress_;
  std::array<bool, 2> is_terminal_{};
  std::array<bool, 2> broken_{};
  bool at_line_start_ = true;  // On the terminal.
  bool has_several_ = false;
  bool is_in_piece_ = false;         // A task's output is grouped, and more of it is to come.
  std::vector<std::string> untold_;  // Notices that wait for the end of that.
  bool lost_output_ = false;
};

// Returns at the end of stdin, or when the task takes no more. `on_read` is called before each
// piece is passed on.
void relay_input(const Group& group, const std::function<void()>& on_read);

}  // namespace tether::cli

// The line of progress that `wait` keeps on a terminal.
#pragma once

#include <memory>

#include "client/cli/commands/control/outcomes.h"
#include "client/cli/foreground/progress_line.h"

namespace tether::cli {

// It counts the items if a single batch is awaited, and else the groups.
class WaitProgress {
 public:
  // Shows nothing unless `is_wanted`, and there is a terminal for it.
  WaitProgress(bool is_wanted, const Client& client, const std::shared_ptr<Outcomes>& outcomes);
  ~WaitProgress() { hide(); }

  // Call these two around each write to the terminal.
  void hide() const;
  void show() const;

 private:
  // A detached thread updates it, since a call to the daemon may block for ever.
  std::shared_ptr<ProgressLine> line_;
};

}  // namespace tether::cli

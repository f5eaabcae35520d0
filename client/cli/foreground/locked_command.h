// Runs the command of `tether lock` below a second process, the watcher.
//
//   tether lock (the member) ─▶ watcher ─▶ CMD ─▶ its descendants
//
// Both are subreapers, and the daemon frees the lock only when both are dead. Whichever outlives
// the other kills all of the command's processes first, so the command never goes on unlocked.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "common/fd.h"

namespace tether::cli {

class LockedCommand {
 public:
  // Forks, so it must come before any thread and any use of gRPC.
  explicit LockedCommand(const std::vector<std::string>& command);
  LockedCommand(const LockedCommand&) = delete;
  LockedCommand& operator=(const LockedCommand&) = delete;
  ~LockedCommand();

  // The watcher's.
  pid_t pid() const { return pid_; }

  // Starts the command, passes signals on to it, and returns its wait status once all its processes
  // are gone. Empty if they had to be killed: on `lost`, or because the watcher was killed.
  std::optional<int> run(std::uint64_t fence, const std::stop_token& lost);

  // The exit code for a wait status. If the command died by a signal that this process got too,
  // this process dies by it, so that a shell's loop stops.
  static int pass_on(int status);

 private:
  void await_exit();

  std::vector<pid_t> inherited_children_;  // From before this process called exec.
  common::Fd channel_;
  pid_t pid_ = 0;
};

}  // namespace tether::cli

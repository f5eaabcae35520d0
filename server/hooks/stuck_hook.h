#pragma once

#include <string>
#include <vector>

#include "daemon/runtime/supervisor.h"

namespace tether::server {

// Runs the configuration's `on_stuck` command once each time that a group is found to be stuck. A
// new daemon asks for it again while the group stays so, and the command's record keeps it from
// running twice.
class StuckHook {
 public:
  // Make it before the supervisor recovers.
  StuckHook(runtime::Supervisor& supervisor, std::vector<std::string> command);

  void set_command(std::vector<std::string> command) { command_ = std::move(command); }

 private:
  void on_stuck(const core::Group& group);

  runtime::Supervisor& supervisor_;
  std::vector<std::string> command_;
  std::vector<runtime::Hold> watches_;
};

}  // namespace tether::server

#pragma once

#include <set>

#include "daemon/runtime/lifetime.h"
#include "daemon/runtime/supervisor.h"

namespace tether::server {

// Runs the configuration's `on_end` command once for each group that ends, under a keeper. Until
// that is over the group's description waits in a folder, where the next daemon would find it.
class EndHook {
 public:
  // Make it before the supervisor recovers.
  EndHook(runtime::Supervisor& supervisor, std::vector<std::string> command);

  void set_command(std::vector<std::string> command) { command_ = std::move(command); }
  // Commands run from now on, and a daemon that is to go waits a moment for them.
  void start(runtime::Lifetime& lifetime);

 private:
  void describe(const core::Group& group);
  void launch_due();
  core::Program program_for(core::GroupId id) const;
  void on_report(const core::AttemptReport& report);

  runtime::Supervisor& supervisor_;
  std::vector<std::string> command_;
  runtime::Lifetime* lifetime_ = nullptr;
  std::set<core::GroupId> due_;
  std::set<core::GroupId> running_;
  std::vector<runtime::Hold> watches_;
  runtime::Hold unfinished_;
};

}  // namespace tether::server

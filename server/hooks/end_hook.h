#pragma once

#include <map>
#include <set>

#include "daemon/runtime/lifetime.h"
#include "daemon/runtime/supervisor.h"

namespace tether::server {

// Runs the configuration's `on_end` command once for each group that ends, under a keeper. Until
// the command has run, the group has a folder in on_end/, from which the next daemon would learn of
// it. The files are written and removed off the loop.
class EndHook {
 public:
  // Make it before the supervisor recovers.
  EndHook(runtime::Supervisor& supervisor, std::vector<std::string> command);

  void set_command(std::vector<std::string> command) { command_ = std::move(command); }
  // Commands run from now on, and a daemon that is stopping waits a moment for them.
  void start(runtime::Lifetime& lifetime);

 private:
  void on_group_end(core::GroupId id);
  void advance();
  void describe(core::GroupId id);
  void launch(core::GroupId id);
  void on_report(const core::AttemptReport& report);
  void remove_folder(core::GroupId id, runtime::Action done);

  runtime::Supervisor& supervisor_;
  std::vector<std::string> command_;
  runtime::Lifetime* lifetime_ = nullptr;
  // A group passes through these in order. The holds keep it in the history until it is described.
  std::map<core::GroupId, runtime::Hold> unstored_;
  std::map<core::GroupId, runtime::Hold> describing_;
  std::set<core::GroupId> ready_;
  std::size_t running_ = 0;
  std::vector<runtime::Hold> watches_;
  runtime::Hold unfinished_;
};

}  // namespace tether::server

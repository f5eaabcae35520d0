#pragma once

#include <optional>
#include <string>

#include "common/fd.h"
#include "daemon/runtime/keepers/cgroups.h"
#include "daemon/runtime/loop/loop.h"

namespace tether::runtime {

// The daemon's end of its spawner, which is started when first needed and again if it dies.
class SpawnerLink {
 public:
  // `on_room` is called when fork_keeper() is worth trying again.
  SpawnerLink(Loop& loop, const Cgroups& cgroups, std::string program, Action on_room)
      : loop_(loop),
        cgroups_(cgroups),
        program_(std::move(program)),
        on_room_(std::move(on_room)) {}

  // A connection to a new keeper; empty if the spawner is too far behind to take one more. Throws
  // std::system_error when the daemon is out of descriptors or processes.
  common::Fd fork_keeper();

  // 0 if there is none and none can be started.
  int pid();

 private:
  void start();

  Loop& loop_;
  const Cgroups& cgroups_;
  std::string program_;
  Action on_room_;
  int pid_ = 0;
  common::Fd socket_;
  std::optional<Watch> watch_;
};

}  // namespace tether::runtime

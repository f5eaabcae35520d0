#pragma once

#include <map>

#include "tests/sim/disk.h"
#include "tests/sim/etcd.h"
#include "tests/sim/keepers.h"
#include "tests/sim/world.h"

namespace tether::sim {

// All that outlives a daemon.
struct Machine {
  explicit Machine(World& in) : world(in), keepers(in) {}

  World& world;
  std::size_t number = 0;
  Etcd* etcd = nullptr;  // In a run with several machines.
  Disk disk;
  Keepers keepers;
  // The live owners and members by pid, each with what a daemon wants done when it dies.
  std::map<int, Action> processes;
  std::map<std::string, core::Duration> delays;  // Of the submissions, by request id.
};

}  // namespace tether::sim

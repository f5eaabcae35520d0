#pragma once

#include <memory>

#include "tests/sim/daemon.h"

namespace tether::sim {

// One machine, the checks on it, and its present daemon if it has one.
struct Site {
  explicit Site(World& world) : machine(world) {}

  void start_daemon() {
    invariants.on_daemon_start();
    daemon = std::make_unique<Daemon>(machine, invariants);
    daemon->recover();
  }

  void kill_daemon() {
    daemon.reset();
    machine.keepers.on_daemon_died();
  }

  bool is_served() const { return daemon && daemon->is_serving(); }

  Machine machine;
  Invariants invariants{machine};
  std::unique_ptr<Daemon> daemon;
};

}  // namespace tether::sim

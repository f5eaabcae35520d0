#include "tests/sim/simulation.h"

#include "tests/sim/site.h"
#include "tests/sim/workload.h"

namespace tether::sim {
namespace {

constexpr int kMostActions = 5000;  // A run that does not spin takes a fraction of that.

class Simulation {
 public:
  explicit Simulation(World& world) : world_(world), chance_(world.chance), site_(world) {}

  void run() {
    world_.after(0s, [this] { site_.start_daemon(); });
    plan_move(4 + chance_.below(10));
    for (int actions = 0; run_next(); ++actions) {
      if (actions == kMostActions) throw Violation{"everything ends once faults stop", "no rest"};
    }
    site_.invariants.at_end(site_.daemon->core());
  }

 private:
  bool run_next() {
    try {
      return world_.run_next();
    } catch (const Crash&) {
      kill_daemon();
      return true;
    }
  }

  void kill_daemon() {
    if (!site_.daemon) return;
    site_.kill_daemon();
    const auto longest = chance_.pick<Duration>({5ms, 5ms, 1s, 1s, 10s, 30min});
    gap_ = chance_.up_to(longest);
    world_.after(gap_, [this] { site_.start_daemon(); });
  }

  void plan_move(std::uint32_t left) {
    const Duration wait = chance_.up_to(chance_.pick<Duration>({2ms, 50ms, 2s, 10s}));
    // Clients wait for a daemon, so a long gap does not use up the run.
    world_.after(site_.daemon ? wait : wait + gap_ / 2, [this, left] {
      if (left == 0) return calm_down();
      plan_move(site_.daemon ? left - 1 : left);
      strike();
      workload_.move();
    });
  }

  // The faults that come from outside the daemon.
  void strike() {
    const Faults& faults = world_.faults;
    if (chance_.one_in(faults.killed_keeper)) {
      const std::vector<core::AttemptKey> alive = site_.machine.keepers.alive();
      if (!alive.empty()) site_.machine.keepers.kill_keeper(chance_.pick(alive));
    }
    if (chance_.one_in(faults.full_disk)) {
      site_.machine.disk.full = true;
      world_.after(chance_.up_to(8s), [this] { site_.machine.disk.full = false; });
    }
    if (chance_.one_in(faults.power_cut)) cut_power();
  }

  void cut_power() {
    world_.count("power cut");
    kill_daemon();
    world_.reboot();
    site_.machine.processes.clear();
    site_.machine.keepers.lose_power();
    site_.machine.disk.lose_power(chance_);
    site_.invariants.on_power_cut();
  }

  void calm_down() {
    world_.trace([] { return "faults stop"; });
    world_.faults.crash = 0;
    // Late enough for the last retry to have come.
    world_.after(2min, [this] { workload_.let_all_end(); });
  }

  World& world_;
  Chance& chance_;
  Duration gap_{};  // The latest time without a daemon.
  Site site_;
  Workload workload_{site_.machine, site_.invariants, site_.daemon};
};

}  // namespace

void simulate(std::uint64_t seed, Tally& tally, bool traced) {
  World world{seed, tally, traced};
  if (seed % 5 == 0) return simulate_cluster(world);
  Simulation{world}.run();
}

}  // namespace tether::sim

#include "tests/sim/world.h"

#include <algorithm>
#include <cstdio>

namespace tether::sim {

World::World(std::uint64_t seed, Tally& tally, bool traced)
    : chance(seed), tally_(tally), traced_(traced) {
  faults = {.crash = chance.pick<std::uint32_t>({0, 15, 50, 150}),
            .spawn_failure = chance.pick<std::uint32_t>({0, 0, 8}),
            .task_failure = chance.pick<std::uint32_t>({0, 3, 10}),
            .unkillable = chance.pick<std::uint32_t>({0, 0, 6}),
            .no_ports = chance.pick<std::uint32_t>({0, 0, 10}),
            .killed_keeper = chance.pick<std::uint32_t>({0, 0, 6}),
            .full_disk = chance.pick<std::uint32_t>({0, 0, 6}),
            .power_cut = chance.pick<std::uint32_t>({0, 0, 0, 10})};
}

Duration World::latency() {
  if (chance.one_in(25)) return chance.up_to(kLongestLatency);
  return chance.up_to(chance.one_in(6) ? 30ms : 1ms);
}

void World::after(Duration delay, Action action) {
  agenda_.emplace(elapsed_ + std::max(delay, Duration{}), std::move(action));
}

bool World::run_next() {
  if (agenda_.empty()) return false;
  const auto next = agenda_.extract(agenda_.begin());
  elapsed_ = std::max(next.key(), elapsed_ + 1ns);
  next.mapped()();
  return true;
}

void World::crash_point(std::string_view where, std::size_t machine) {
  if (!chance.one_in(faults.crash)) return;
  count(where);
  throw Crash{machine};
}

void World::count(std::string_view situation) {
  trace([&] { return "* " + std::string{situation}; });
  auto found = tally_.find(situation);
  if (found == tally_.end()) found = tally_.emplace(situation, 0).first;
  ++found->second;
}

void World::print(const std::string& line) const {
  std::printf("%12.6f  %s\n", std::chrono::duration<double>{elapsed_}.count(), line.c_str());
}

Duration Lane::delay(World& world) {
  last_ = std::max(last_, world.now().wall + world.latency());
  return last_ - world.now().wall;
}

}  // namespace tether::sim

#pragma once

#include <cstdint>

#include "tests/sim/world.h"

namespace tether::sim {

// One run: a while of requests and faults, then calm until nothing is left to happen. Throws
// Violation. If `traced`, it prints all that happens.
void simulate(std::uint64_t seed, Tally& tally, bool traced);

// The runs of one seed in five, which have several machines.
void simulate_cluster(World& world);

}  // namespace tether::sim

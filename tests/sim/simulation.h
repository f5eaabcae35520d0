#pragma once

#include <cstdint>

#include "tests/sim/world.h"

namespace tether::sim {

// One run: a while of requests and faults, then calm until nothing is left to happen. Throws
// Violation. If `traced`, it prints all that happens.
void simulate(std::uint64_t seed, Tally& tally, bool traced);

}  // namespace tether::sim

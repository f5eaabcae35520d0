// Taking over from the last daemon. See Restored and Recovered.
#pragma once

#include "daemon/core/events.h"
#include "daemon/core/state.h"

namespace tether::core {

void restore(State& state, Restored restored);
void recover(State& state, Recovered recovered);

}  // namespace tether::core

// What clients ask for. Each checks everything before it changes anything.
#pragma once

#include "daemon/core/core.h"
#include "daemon/core/state.h"

namespace tether::core {

Answer submit(State& state, Submit request);
Answer add_task(State& state, AddTask request);
Answer interrupt(State& state, const Interrupt& request);
Answer send_signal(State& state, const Signal& request);
Answer pause(State& state, const Pause& request);
void shut_down(State& state);

}  // namespace tether::core

// Taking stacks, one taking at a time for each group, and what they add to a cause.
#pragma once

#include <string>
#include <vector>

#include "daemon/core/core.h"
#include "daemon/core/state.h"

namespace tether::core {

Answer take_stacks(State& state, const TakeStacks& request);

// Has stacks taken soon. If the alarm holds the stop, neither its group nor its accused task is
// stopped for a failure until then.
void raise_alarm(State& state, Group& group, Alarm alarm);

// Starts a taking for the alarms that wait, unless one is under way.
void serve_alarms(State& state, Group& group);

// `lines` are from tether-stacks: the odd task's name or nothing, and then the evidence.
void on_stacks_taken(State& state, Group& group, const std::string& error,
                     const std::vector<std::string>& lines);

}  // namespace tether::core

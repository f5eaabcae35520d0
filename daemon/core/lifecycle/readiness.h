// Finding out that a task is ready.
#pragma once

#include "daemon/core/lifecycle/state.h"

namespace tether::core {

// For a task that has started: marks it ready if it is, and starts its probe if it needs one.
void review_readiness(State& state, Group& group, TaskIndex task);

void on_probe_end(State& state, Group& group, TaskIndex task, const std::string& error,
                  const AttemptReport& report);

}  // namespace tether::core

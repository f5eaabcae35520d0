// Finding out that a task has stopped answering. Its probe is the same helper job as for readiness,
// started again with the tests of `live`, so it ends with the attempt as that one does.
#pragma once

#include "daemon/core/lifecycle/state.h"

namespace tether::core {

// Starts the probe of a task that is ready and runs, and ends that of one that is paused.
void review_liveness(State& state, Group& group, TaskIndex task);

void on_liveness_probe_end(State& state, Group& group, TaskIndex task, const std::string& error,
                           const AttemptReport& report);

}  // namespace tether::core

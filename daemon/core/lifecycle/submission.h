#pragma once

#include <vector>

#include "daemon/core/lifecycle/state.h"

namespace tether::core {

// The group with all its tasks, checked, and not yet known to the state. Throws Refusal.
Group draft_group(const State& state, GroupSpec spec, std::vector<TaskSpec> tasks,
                  Placement& placement, bool more_items = false);

}  // namespace tether::core

// The invariants that compare the core's account of a group with what its processes really did.
#pragma once

#include <optional>

#include "daemon/core/core.h"
#include "tests/sim/machine.h"

namespace tether::sim {

// When a group, or a task of it, was asked to stop.
struct Interrupts {
  std::optional<core::WallTime> first;
  // One that an earlier daemon took may have died with it.
  std::optional<core::WallTime> of_group_by_this_daemon;
  bool is_elaborate = false;  // It has had a member, a request to restart or a revision.
};

// Throws Violation, showing the group.
void require(bool holds, const char* invariant, const core::Group& group);

// After each step of a daemon that has recovered.
void check_live_group(Machine& machine, const core::Group& group, core::WallTime recovered_at);

// After the step in which it ended.
void check_ended_task(Machine& machine, const core::Core& core, const core::Group& group,
                      core::TaskIndex task);
void check_ended_group(Machine& machine, const core::Group& group, const Interrupts& interrupts);

}  // namespace tether::sim

// Moves groups on, whatever event made that possible.
#pragma once

#include "daemon/core/events.h"
#include "daemon/core/state.h"

namespace tether::core {

// Does all that can now be done for each group that was touched.
void advance_groups(State& state);

void on_report(State& state, const AttemptReport& report);
void on_ports(State& state, const PortsAllocated& allocated);
void on_owner_died(State& state, GroupId id);
void on_submission_failed(State& state, GroupId id);

// Fires the timers that are due at `until`, earliest first.
void fire_timers(State& state, Time until);

}  // namespace tether::core

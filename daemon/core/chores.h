// Hidden tasks: clean-ups, the report, readiness probes and the taking of stacks. This is their
// life under a keeper; what each is for is in its own file.
#pragma once

#include <cstdint>
#include <string>

#include "daemon/core/events.h"
#include "daemon/core/state.h"

namespace tether::core {

// `index` is as in AttemptKey.
void start_chore(State& state, Group& group, Role role, std::uint64_t index = 0);

// Kills it if it runs, as when its time is up. A second call gives up on it.
void cut_short(State& state, Group& group, Role role, std::uint64_t index);

void on_chore_report(State& state, Group& group, const AttemptReport& report);

// For a group that is about to be forgotten.
void call_off_chores(State& state, Group& group);

// For a new daemon. After a reboot the clean-ups that were running are run again.
void find_chores(State& state, Group& group, bool rebooted);

}  // namespace tether::core

// What is done for a group after its tasks: releasing its resources, and writing its report.
#pragma once

#include "daemon/core/events.h"
#include "daemon/core/state.h"

namespace tether::core {

void add_scratch_folder(State& state, Group& group);

// Releases the next resource, newest first. True once none is left.
bool release_resources(State& state, Group& group);

// True once report.json is written, or is not wanted.
bool write_report(State& state, Group& group);

void on_chore_report(State& state, Group& group, const AttemptReport& report);
void on_chore_overdue(State& state, Group& group, const TimerKey& timer);

// For a new daemon. After a reboot the chores that were running are run again.
void find_chores(State& state, Group& group, bool rebooted);

}  // namespace tether::core

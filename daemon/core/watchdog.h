// Catching stalls and timeouts.
#pragma once

#include "daemon/core/events.h"
#include "daemon/core/state.h"

namespace tether::core {

void note_life(State& state, Group& group, Time at);
void note_pulse(State& state, Group& group, TaskIndex task, const Pulse& pulse);

// The deadline of the group's `stall` or of a task's heartbeat has come, for all that we know. The
// keepers may know better, and are asked.
void on_silence(State& state, Group& group, std::optional<TaskIndex> task, Time due);
void on_polled(State& state, const Polled& polled);
void on_group_stall(State& state, Group& group);

void on_timeout(State& state, Group& group, std::optional<TaskIndex> task, Time at);
void on_never_ready(State& state, Group& group, TaskIndex task, Time at);

void watch_guards(State& state, const WatchGuards& request);
void on_guards_due(State& state, Group& group, MemberId member, Time due);
void on_guards_read(State& state, const GuardsRead& read);

}  // namespace tether::core

// When a group may start: after other groups, with a slot in its queue, and with its GPUs.
#pragma once

#include <optional>
#include <vector>

#include "daemon/core/events.h"
#include "daemon/core/state.h"

namespace tether::core {

void set_queue(State& state, const SetQueue& request);

// Throws Refusal unless the group can be put in that queue.
void check_queue(const State& state, const std::string& name, std::uint32_t account);

// Works out how many devices the spec's tasks need at once, and where in the group's list they are.
// Returns how many that is. Throws Refusal if this daemon can never give the group so many.
std::uint32_t plan_gpus(const State& state, const Group& group, TaskSpec& spec);
// For a group that has started. Throws Refusal if they are not free now.
void take_gpus(State& state, Group& group, std::uint32_t count);
// Gives a task that is about to start its share. False if none is free yet.
bool assign_gpus(const State& state, Group& group, TaskIndex task);

// For a new group, or one that a new daemon has restored.
void enroll(State& state, Group& group);
// For a queued group that will not start after all.
void leave_line(State& state, Group& group);
// For a group that has ended: frees its slot and its GPUs, and tells those that come after it.
void vacate(State& state, Group& group);

// Ends a queued group, because that one did not succeed.
void give_up_on(State& state, Group& group, const Prerequisite& prerequisite);

// Starts all that can now start.
void admit_groups(State& state);
void start_group(State& state, Group& group);

}  // namespace tether::core

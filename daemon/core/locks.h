// Members' locks: their names, their fences, and what is said about them.
#pragma once

#include <string>

#include "daemon/core/events.h"
#include "daemon/core/state.h"

namespace tether::core {

void acquire_lock(State& state, AcquireLock request);
void release_lock(State& state, LockId id);

// Frees all that the member holds or waits for.
void drop_locks(State& state, Member& member);
void drop_waits(State& state, const std::set<MemberId>& members);

// For a new daemon.
void restore_locks(State& state, const Member& member);

}  // namespace tether::core

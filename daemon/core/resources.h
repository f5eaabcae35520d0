// Registering resources, and releasing them.
#pragma once

#include <string>

#include "daemon/core/core.h"
#include "daemon/core/state.h"

namespace tether::core {

Answer add_resource(State& state, AddResource request);
Answer release_resource(State& state, const ReleaseResource& request);

void add_scratch_folder(State& state, Group& group);
void add_declared_cleanups(State& state, Group& group);

// Each releases the next resource, newest first, and is true once none is left: of the group, or
// with `for_restart` of its attempt; of one task's attempt.
bool release_resources(State& state, Group& group, bool for_restart);
bool release_resources_of(State& state, Group& group, TaskIndex task);

// Its clean-up is over, or is not to be run.
void end_resource(State& state, Group& group, Resource& resource, const std::string& error,
                  ResourceState if_well = ResourceState::released);

// Records a failed clean-up, which fails a group that would have succeeded.
void fail_cleanup(State& state, Group& group, const std::string& message);

// For a new daemon.
void index_resources(State& state, Group& group);

}  // namespace tether::core

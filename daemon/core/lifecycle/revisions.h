// Revisions, the changes that `apply` and `scale` make to a live group.
//
// The specs change at once. The attempts that ran under the old ones become outgoing, and are
// stopped once the revision is stored, dependents first. What the revision starts waits until they
// are all gone, since it may need their ports and files.
#pragma once

#include "daemon/core/lifecycle/state.h"

namespace tether::core {

// Stops the outgoing attempts whose turn it is or, if none is left, lets the new ones start.
void advance_revision(State& state, Group& group);

}  // namespace tether::core

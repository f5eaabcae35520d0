#pragma once

#include "tether/group.h"

namespace tether::cli {

// For the restart of some tasks of `old`, which now run in `current`. If that is a new group, says
// on stderr which tasks it has, and which of the old one's it lacks.
void tell_of_resubmission(const Group& old, const Group& current);

}  // namespace tether::cli

// What the leader passes on of all nodes' reports. Pure.
#pragma once

#include "daemon/core/model/group.h"

namespace tether::core {

// Brings the summary of the group's present attempt up to date. Each change of it is an event for
// every node, so it changes only where another node must act.
void summarize(const Group& group, Summary& summary);

}  // namespace tether::core

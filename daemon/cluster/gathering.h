// How nodes meet. Pure.
//
// A key may be that of a node which died in an earlier run, so a node counts only once it has shown
// that it is alive: when enough keys are there, each node says that it has seen the newest. The
// newest then calls those that did, and that is the roster.
#pragma once

#include <map>

#include "daemon/core/node.h"

namespace tether::cluster {

struct Arrival {
  core::Node node;
  std::int64_t revision = 0;  // At which its key was made.
};

using Arrivals = std::map<core::NodeId, Arrival>;

// Sets `seen`, `called` and `error` in `own`, which is to be published. Returns the roster once
// there is one that has this node.
std::optional<core::Roster> gather(const Arrivals& arrivals, core::NodeId self, core::Node& own);

// Sets `error`, and `seen` so that all who have come share it.
void give_up(const Arrivals& arrivals, core::Duration waited, core::Node& own);

}  // namespace tether::cluster

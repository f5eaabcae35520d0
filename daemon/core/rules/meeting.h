// How the nodes of a job find each other among its keys in etcd.
//
// A key may be left from a node that died in an earlier run, so a node counts only once it has
// shown that it is alive. When enough keys are there, each node writes that it has seen the newest.
// The newest node then lists those that did, and that list is the roster.
#pragma once

#include <map>

#include "daemon/core/model/node.h"

namespace tether::core {

struct Arrival {
  Node node;
  std::int64_t revision = 0;  // At which its key was made.
};

using Arrivals = std::map<NodeId, Arrival>;

// Sets `seen`, `called` and `error` in `own`, which is to be published. Returns the roster once
// there is one that has this node.
std::optional<Roster> gather(const Arrivals& arrivals, NodeId self, Node& own);

// Sets `error`, and `seen` so that all who have come share it.
void give_up(const Arrivals& arrivals, Duration waited, Node& own);

}  // namespace tether::core

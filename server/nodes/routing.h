// Takes the calls that ask for `all_nodes`. If the group has a roster they go to views.h, and else
// to their usual handlers.
#pragma once

#include "server/rpc/handlers.h"

namespace tether::server {

// Each returns false, and does nothing, if the call does not ask for all nodes.
template <typename Call>
bool route_to_nodes(const Daemon& /*daemon*/, Call& /*call*/) {
  return false;
}
bool route_to_nodes(const Daemon& daemon, GetGroupCall& call);
bool route_to_nodes(const Daemon& daemon, SignalCall& call);
bool route_to_nodes(const Daemon& daemon, ReadLogsCall& call);
bool route_to_nodes(const Daemon& daemon, TakeStacksCall& call);
bool route_to_nodes(const Daemon& daemon, GetStacksCall& call);
bool route_to_nodes(const Daemon& daemon, TakeProfileCall& call);

}  // namespace tether::server

// Who runs an attempt, and with which ranks. Pure.
#pragma once

#include "daemon/core/rules/nodes/meeting.h"

namespace tether::core {

// `places` has a node, or NodeId{}, for each node rank. Newcomers take the free places: the ones
// that they asked for if they can, and else the first. Places that stay free are closed up.
Roster draw_up(const JobKeys& keys, NodeId convener, std::vector<NodeId> places,
               const std::vector<NodeId>& newcomers);

// The roster for a restart, however short: the nodes of `last` that are still there, and spares up
// to the most nodes. It has no node of `faulty_hosts`. Nothing if no node of `last` remains.
std::optional<Roster> redraw(const JobKeys& keys, const Roster& last,
                             const std::vector<Peer>& peers, const Node& own,
                             std::vector<std::string> faulty_hosts);

// Nothing if that node is not on it.
std::optional<Roster> as_seen_by(Roster roster, NodeId self);

}  // namespace tether::core

// Puts the nodes' reports together, and judges them as if all tasks had run on one machine. Pure.
#pragma once

#include "daemon/core/model/group.h"

namespace tether::core {

inline bool is_present(const Peer& peer) { return !peer.is_lost && !peer.report.has_left; }

// Whether the node went away before its tasks of the present attempt had ended.
bool left_unfinished(const Group& group, const Peer& peer);

// What has gone wrong on that node in the group's present attempt, with the node's host.
std::optional<Cause> trouble_on(const Group& group, std::uint32_t node_rank);

// As awaits_culprit, for this node's deciding failure. `own` is its latest report.
bool awaits_culprit_on_any_node(const Group& group, const NodeReport& own);

// The same for the failure of any rank, from the nodes' published reports.
bool awaits_culprit_of(const Group& group, std::uint32_t rank);

// Whether the group may not end before the nodes have agreed on its outcome.
bool awaits_verdict(const Group& group);

// The same once it has that verdict, for the one that says which clean-ups have failed.
bool awaits_cleanups(const Group& group);

// Nothing until every node has said all that it will. If it is to restart, it has no roster yet.
std::optional<Verdict> reach_verdict(const Group& group);

}  // namespace tether::core

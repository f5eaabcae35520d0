// A group that spans machines, as one of its nodes runs it. docs/clusters.md has the whole picture.
#pragma once

#include "daemon/core/events.h"
#include "daemon/core/state.h"

namespace tether::core {

// Checks a submission that has a rendezvous, and makes its task a set of ranks. Throws Refusal.
void plan_share(const GroupSpec& spec, std::vector<TaskSpec>& tasks);
NodeId new_node_id(const Group& group, Now now);

void on_gathered(State& state, Gathered event);
void on_peers_changed(State& state, PeersChanged event);
void on_decided(State& state, const Decided& event);
void on_stranded(State& state, const Stranded& event);

// Starts, stalls and stops the group as the other nodes' reports demand.
void follow_peers(State& state, Group& group);
// Keeps what the stacks have shown, for the verdict.
void note_sightings(Group& group, std::vector<Sighting> sightings);

// Whether the group may not end before the nodes have agreed on how it has.
bool awaits_verdict(const Group& group);
NodeReport report_of(const Group& group);

}  // namespace tether::core

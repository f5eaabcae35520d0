// How the nodes of a job find each other among its keys in etcd.
//
// A key may be left from a node that died in an earlier run, so a node counts only once it has
// shown that it is alive. When enough keys are there, each node writes that it has seen the newest.
// The newest node then lists those that did, and proposes that roster as the verdict of attempt 0.
#pragma once

#include <map>

#include "daemon/core/model/node.h"

namespace tether::core {

struct Arrival {
  Node node;
  std::int64_t revision = 0;  // At which its key was made,
  std::int64_t modified = 0;  // and last written.
};

struct Decision {
  NodeId convener{};
  Verdict verdict;
  std::int64_t revision = 0;
};

// What a node knows of its job's keys. They may be of several runs.
struct JobKeys {
  std::map<NodeId, Arrival> nodes;
  // By convener and attempt. They stay here when etcd has deleted them.
  std::map<std::pair<NodeId, std::uint32_t>, Decision> verdicts;

  std::int64_t latest_verdict() const;
};

// Whether a group that may have fewer nodes than the most should start with those that are there.
enum class Patience : std::uint8_t {
  waits,
  // A lease has passed since this node came, so the older keys that remain are of living nodes.
  ends_if_newest,
  ends,
};

// The nodes that wait for a place on a roster, in the order of their arrival.
std::vector<NodeId> waiting_in(const JobKeys& keys);

// Why the two cannot be in one group, apart from their ranks. Empty if they can.
std::string mismatch(const Node& a, const Node& b);

// The latest verdict that puts this node on a roster, or null.
const Decision* call_for(const JobKeys& keys, NodeId self);

// Whether a run goes on that this node could join as a spare.
bool is_under_way(const JobKeys& keys, const Node& own);

// The verdict that has ended such a run since this node came, or null.
const Decision* end_of_run(const JobKeys& keys, NodeId self, const Node& own);

// Sets `seen` and `error` in `own`, which is to be published. Returns a roster if it is for this
// node to propose one.
std::optional<Roster> gather(const JobKeys& keys, NodeId self, Node& own, Patience patience);

// Sets `error`, and `seen` so that all who have come share it.
void give_up(const JobKeys& keys, Duration waited, Node& own);

}  // namespace tether::core

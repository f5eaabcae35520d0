// How the nodes of a job find each other among its keys in etcd.
//
// A key may be left from a node that died in an earlier run, so a node counts only once it has
// shown that it is alive. Each node lists the keys when it comes. The one that finds enough of
// them, and is the newest, announces a roll call. It then proposes those that answer as the roster,
// which is the verdict of attempt 0.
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
  std::map<NodeId, Arrival> nodes;  // As they were at the last list, unless it watches them.
  std::map<NodeId, Announcement> announcements;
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

// The revision of the latest roll call that is meant for this node, or 0.
std::int64_t roll_call_for(const JobKeys& keys, NodeId self);

// The error of a node that has seen this one. Empty if there is none.
std::string shared_error(const JobKeys& keys, NodeId self, const Node& own);

// Whether this node must learn who is alive, to draw up a roster or to be sure of a conflict.
bool must_call_roll(const JobKeys& keys, NodeId self, const Node& own, Patience patience);

// For a node that does, and watches all keys. Returns a roster if it can propose one. Sets `error`
// and `seen` in `own` if the nodes cannot meet.
std::optional<Roster> gather(const JobKeys& keys, NodeId self, Node& own, Patience patience);

// Sets `error`, and `seen` so that all who have come share it.
void give_up(const JobKeys& keys, Duration waited, Node& own);

}  // namespace tether::core

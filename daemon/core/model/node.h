// What the nodes of a group on several machines tell each other through etcd.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/core/model/cause.h"
#include "daemon/core/model/stacks.h"
#include "daemon/core/model/task.h"

namespace tether::core {

enum class NodeId : std::uint64_t {};

// The nodes that have met, and their ranks. It stays the same for all attempts.
struct Roster {
  struct Entry {
    NodeId id{};
    std::string host;
    std::uint32_t first_rank = 0;
  };

  NodeId convener{};  // The node that drew up the list. Its id tells one run of a job from another.
  std::vector<Entry> nodes;  // By node rank.
  std::uint32_t node_rank = 0;
  std::uint32_t world_size = 0;
  std::string master_address;

  const Entry& self() const { return nodes[node_rank]; }
};

// How an attempt has ended, on all nodes.
struct Verdict {
  std::uint32_t attempt = 0;
  std::optional<Cause> cause;
  std::string first_failure;
  bool restarts = false;
};

// Who this node is, and whom it has met.
struct NodeIdentity {
  NodeId id{};
  std::optional<Roster> roster;
};

// What this node has learned from the others in one attempt.
struct NodeAttempt {
  int master_port = 0;  // Set once all nodes are ready to start.
  // When it first knew that something was wrong, here or elsewhere.
  std::optional<Now> troubled_at;
  std::optional<Time> echoed_at;  // When it took another node's cause for its own.
  // The ranks of the nodes that have succeeded. A new daemon may no longer find their keys in etcd.
  std::vector<std::uint32_t> succeeded;
  bool has_stalled = false;
  std::optional<Verdict> verdict;
};

// A task that has exited or failed. Its times count from its node's `troubled_at`, since the nodes'
// clocks cannot be compared.
struct TaskEvidence {
  std::uint32_t rank = 0;
  Task task;
};

// How one attempt is going on one node.
struct NodeReport {
  std::uint32_t attempt = 0;
  int port = 0;  // That it would serve as the master on. Set when it is ready to start.
  bool is_silent = false;
  bool is_done = false;  // Its processes are gone.
  bool has_left = false;
  bool is_final = false;
  std::vector<StillRanks> still_ranks;  // As in Standstill.

  std::optional<Cause> cause;  // What has gone wrong on this node.
  bool is_decisive = false;    // The cause is a failure or an interrupt, not a fallback.
  std::optional<std::uint32_t> deciding_rank;
  bool stops = false;  // It is stopping its tasks, so the others must too.
  bool wants_stacks = false;
  std::string interruption;

  // The evidence is complete once the node's processes are gone and it knows of the trouble.
  bool has_all_evidence = false;
  std::vector<TaskEvidence> evidence;
  std::vector<StackSummary> stacks;
  std::vector<std::uint32_t> quiet_ranks;
};

// All that a node publishes.
struct Node {
  std::string version;
  std::string host;
  std::string address;
  std::uint32_t nodes = 0;
  std::optional<std::uint32_t> node_rank;
  std::uint32_t replicas = 0;

  // The revision at which the newest node that it has seen arrived. That it has written this proves
  // that it was alive after that arrival.
  std::int64_t seen = 0;
  std::string error;           // Why the nodes that it has seen cannot meet.
  std::vector<NodeId> called;  // If it is the convener: the nodes of the roster, by node rank.
  NodeId convener{};           // Set once it is on a roster.

  NodeReport report;
};

// A node of the roster, as all nodes see it.
struct Peer {
  NodeReport report;
  std::int64_t troubled_revision = 0;  // At which it first published a cause, or was lost.
  bool is_lost = false;
};

}  // namespace tether::core

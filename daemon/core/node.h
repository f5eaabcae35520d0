// What the nodes of one group tell each other. All nodes run one version, so none of it is a format
// to keep, except for what GroupRun holds.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/core/cause.h"
#include "daemon/core/sightings.h"
#include "daemon/core/task.h"

namespace tether::core {

enum class NodeId : std::uint64_t {};

// The nodes that have met. It holds for all attempts.
struct Roster {
  struct Entry {
    NodeId id{};
    std::string host;
    std::uint32_t first_rank = 0;
  };

  NodeId convener{};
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

// A node's own notes on one attempt.
struct Round {
  int master_port = 0;  // Set once all nodes are ready to start.
  // When it first knew that something was wrong, here or elsewhere.
  std::optional<Now> troubled_at;
  std::optional<Time> echoed_at;  // When it took another node's cause for its own.
  std::string interruption;
  std::vector<std::uint32_t> succeeded;  // Node ranks. Their keys may be gone for the next daemon.
  bool has_stalled = false;
  bool wants_stacks = false;
  std::vector<Sighting> sightings;
  std::vector<TaskIndex> quiet;  // At the stacks, these had been silent since `troubled_at`.
  std::optional<Verdict> verdict;
};

// A task that has something to say about the trouble. Its times count from its node's
// `troubled_at`, since the nodes' clocks cannot be compared.
struct Witness {
  std::uint32_t rank = 0;
  Task task;
};

// A node's share of one attempt.
struct NodeReport {
  std::uint32_t attempt = 0;
  int port = 0;  // That it would serve as the master on. Set when it is ready to start.
  bool is_silent = false;
  bool is_done = false;  // Its processes are gone.
  bool has_left = false;
  bool is_final = false;

  std::optional<Cause> cause;  // What has gone wrong on this node.
  bool is_decisive = false;    // It is more than a reason not to succeed.
  std::optional<std::uint32_t> deciding_rank;
  bool stops = false;
  bool wants_stacks = false;
  std::string interruption;

  bool has_testified = false;  // It is done and knows of the trouble, so the rest is complete.
  std::vector<Witness> witnesses;
  std::vector<Sighting> sightings;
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

  std::int64_t seen = 0;       // It was alive after the node of this revision had arrived.
  std::string error;           // Why those that it has seen cannot meet.
  std::vector<NodeId> called;  // By node rank, if it is the convener.
  NodeId convener{};           // Of the roster that it is on.

  NodeReport report;
};

// A node of the roster, as all nodes see it.
struct Peer {
  NodeReport report;
  std::int64_t troubled_revision = 0;  // At which it first published a cause, or was lost.
  bool is_lost = false;
};

}  // namespace tether::core

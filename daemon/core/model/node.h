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

// The nodes that run an attempt, and their ranks.
struct Roster {
  struct Entry {
    NodeId id{};
    std::string host;
    std::uint32_t first_rank = 0;
    std::optional<Duration> grace;  // Of its tasks.

    bool operator==(const Entry&) const = default;
  };

  // The node that drew up the first roster. Its id tells one run of a job from another.
  NodeId convener{};
  std::vector<Entry> nodes;  // By node rank.
  std::uint32_t node_rank = 0;
  std::uint32_t world_size = 0;
  std::string master_address;
  std::vector<std::string> faulty_hosts;  // Their hardware has failed, so they are not taken again.

  const Entry& self() const { return nodes[node_rank]; }
  // The first release gave no grace, and its daemons keep one roster for all attempts.
  bool may_change() const { return nodes[0].grace.has_value(); }
};

// How an attempt has ended, on all nodes. The meeting counts as attempt 0.
struct Verdict {
  std::uint32_t attempt = 0;
  std::optional<Cause> cause;
  std::string first_failure;
  bool restarts = false;
  std::optional<Roster> next;       // Who runs the next attempt. Each node fills in `node_rank`.
  std::uint32_t restart_count = 0;  // For a spare: how many of `max_restarts` were used before.
  bool awaits_cleanups = false;     // A second verdict will say which clean-ups have failed.
};

// Who this node is, and whom it has met.
struct NodeIdentity {
  NodeId id{};
  std::optional<Roster> roster;
  std::optional<Roster> next_roster;  // From a verdict until the restart.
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
  bool is_alone = false;  // It ends the group by itself, and the others may go on.
  // The keepers kill the tasks then, unless the lease is renewed. Only if others may replace them.
  std::optional<Time> kill_at;
  std::optional<Time> short_since;  // Since when there have been too few nodes for a restart.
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
  bool hosts_etcd = false;

  bool has_cleanups = false;    // Of the user's, that are still to run or have failed.
  bool has_cleaned_up = false;  // After a verdict that awaits the clean-ups.
  std::vector<std::string> cleanup_failures;
};

// All that a node says of itself.
struct Node {
  std::string version;
  std::string host;
  std::string address;
  std::uint32_t nodes = 0;
  std::uint32_t fewest_nodes = 0;  // 0 from a daemon of the first release.
  std::optional<std::uint32_t> node_rank;
  std::uint32_t replicas = 0;
  Duration grace{};
  bool may_be_spare = false;  // If a run of its job goes on without it, it waits for a place there.

  // The latest roll call that it has answered, which proves that it was alive after that revision.
  // With an error: those that had come by this revision share it.
  std::int64_t seen = 0;
  std::string error;           // Why the nodes that it has seen cannot meet.
  std::vector<NodeId> called;  // The roster, if a daemon of the first release has drawn it up.
  NodeId convener{};           // Set once it is on a roster.

  NodeReport report;
};

// What every node needs to know of the others' reports in one attempt.
struct Summary {
  // A node that has gone, or is the first to be in trouble or to stop.
  struct Excerpt {
    std::uint32_t node_rank = 0;
    NodeReport report;
    std::int64_t troubled_revision = 0;
    bool is_lost = false;
  };

  NodeId convener{};
  std::uint32_t attempt = 0;
  int master_port = 0;                  // Set once all nodes are ready to start.
  bool is_silent = false;               // All nodes are.
  bool is_settled = false;              // The first victim need wait for no culprit.
  std::vector<StillRanks> still_ranks;  // Those of all nodes. None if any rank moves.
  std::vector<Excerpt> excerpts;        // By node rank.
  // While a restart waits for other nodes: the cause, and how many are missing.
  std::optional<Cause> restart_cause;
  std::uint32_t missing_nodes = 0;
};

// What a node says to all the others. Few nodes ever do.
struct Announcement {
  bool leads = false;  // It watches the keys of all nodes, so the others need not.
  std::int64_t roll_call =
      0;              // The nodes that came before this revision are to show that they live.
  std::string error;  // As in Node, if this node has found it.
  std::int64_t seen = 0;
  Summary summary;
};

// Which keys a node is told of. The public ones are the announcements and the verdicts.
enum class Hearing : std::uint8_t {
  public_keys,
  all_keys_once,  // All as they are now, and then the changes of the public ones.
  all_keys,
};

// A node of the roster, as far as this node knows it.
struct Peer {
  NodeReport report;
  std::int64_t troubled_revision = 0;  // At which it first published a cause, or was lost.
  bool is_lost = false;
  bool is_joining = false;           // It has yet to say that it is on the roster.
  std::optional<Time> absent_since;  // When this daemon first saw that it was lost or had left.
};

}  // namespace tether::core

#include "daemon/core/rules/nodes/summary.h"

#include <algorithm>

#include "daemon/core/rules/nodes/verdict.h"

namespace tether::core {
namespace {

// Among the nodes whose reports of this attempt pass the test, the one whose trouble came first.
std::optional<std::uint32_t> first_troubled(const Group& group, bool (*passes)(const NodeReport&)) {
  std::optional<std::uint32_t> first;
  const std::vector<Peer>& peers = *group.peers;
  for (std::uint32_t rank = 0; rank < peers.size(); ++rank) {
    const NodeReport& report = peers[rank].report;
    if (report.attempt == group.run.attempt.number && report.cause && passes(report) &&
        (!first || peers[rank].troubled_revision < peers[*first].troubled_revision)) {
      first = rank;
    }
  }
  return first;
}

Summary::Excerpt& excerpt_for(Summary& summary, std::uint32_t node_rank) {
  auto found =
      std::ranges::lower_bound(summary.excerpts, node_rank, {}, &Summary::Excerpt::node_rank);
  if (found == summary.excerpts.end() || found->node_rank != node_rank) {
    found = summary.excerpts.insert(found, {.node_rank = node_rank});
  }
  return *found;
}

// Passes on the first whole report that passes the test, once. False if there is none yet.
bool pass_on_first(const Group& group, Summary& summary, bool (*passes)(const NodeReport&)) {
  const auto is_such = [&](const Summary::Excerpt& excerpt) {
    return excerpt.report.cause && passes(excerpt.report);
  };
  if (std::ranges::any_of(summary.excerpts, is_such)) return true;
  const std::optional<std::uint32_t> rank = first_troubled(group, passes);
  if (!rank) return false;
  const Peer& peer = group.peers->at(*rank);
  excerpt_for(summary, *rank) = {*rank, peer.report, peer.troubled_revision, peer.is_lost};
  return true;
}

// Says whether the node is there, and whether it has finished its work.
void pass_on_state(const Group& group, Summary& summary, std::uint32_t node_rank) {
  const Peer& peer = group.peers->at(node_rank);
  Summary::Excerpt& excerpt = excerpt_for(summary, node_rank);
  excerpt.report.attempt = peer.report.attempt;
  excerpt.report.is_done = peer.report.is_done;
  excerpt.report.has_left = peer.report.has_left;
  excerpt.report.has_all_evidence = peer.report.has_all_evidence;
  excerpt.troubled_revision = peer.troubled_revision;
  excerpt.is_lost = peer.is_lost;
}

}  // namespace

void summarize(const Group& group, Summary& summary) {
  const std::vector<Peer>& peers = *group.peers;
  const std::uint32_t attempt = group.run.attempt.number;
  const auto is_ready = [&](const Peer& peer) {
    return peer.report.attempt == attempt && peer.report.port != 0 && !peer.is_joining;
  };
  if (summary.master_port == 0 && std::ranges::all_of(peers, is_ready)) {
    summary.master_port = peers.front().report.port;
  }
  summary.is_silent =
      group.spec.stall && std::ranges::all_of(peers, [&](const Peer& peer) {
        return !is_present(peer) || (peer.report.attempt == attempt && peer.report.is_silent);
      });

  pass_on_first(group, summary, [](const NodeReport&) { return true; });
  if (!pass_on_first(group, summary, [](const NodeReport& report) { return report.stops; })) {
    const auto victim = first_troubled(
        group, [](const NodeReport& report) { return report.deciding_rank.has_value(); });
    summary.is_settled = victim && !awaits_culprit_of(group, *peers[*victim].report.deciding_rank);
  }
  for (std::uint32_t rank = 0; rank < peers.size(); ++rank) {
    // Should the leader die after its work, the next one must not take that for a failure.
    const bool is_own_success = rank == group.roster()->node_rank &&
                                std::ranges::count(group.run.attempt.nodes->succeeded, rank) > 0 &&
                                !group.run.attempt.nodes->troubled_at;
    if (is_own_success || !is_present(peers[rank])) pass_on_state(group, summary, rank);
  }
}

}  // namespace tether::core

// One node, the leader, watches the keys of all, and announces what the others need of them. While
// there is no leader, each node watches all keys itself.

#include <algorithm>

#include "daemon/core/nodes/nodes.h"
#include "daemon/core/rules/nodes/summary.h"
#include "daemon/core/rules/nodes/verdict.h"
#include "daemon/core/stuck/explanation.h"

namespace tether::core {
namespace {

std::vector<StillRanks> still_ranks_of_peers(const Group& group) {
  std::vector<StillRanks> all;
  for (const Peer& peer : *group.peers) {
    const NodeReport& report = peer.report;
    if (report.attempt != group.run.attempt.number ||
        (report.still_ranks.empty() && !report.is_done))
      return {};
    for (const StillRanks& some : report.still_ranks) merge(some, all);
  }
  return all;
}

}  // namespace

// The first other node of the roster that says it leads.
std::optional<std::uint32_t> Nodes::other_leader(const Group& group, const Session& session) {
  std::optional<std::uint32_t> leader;
  for (const auto& [id, announcement] : session.keys.announcements) {
    const auto rank = session.node_ranks.find(id);
    const NodeId convener = announcement.summary.convener;
    if (announcement.leads && id != group.run.node->id && rank != session.node_ranks.end() &&
        (convener == NodeId{} || convener == session.own.convener)) {
      leader = std::min(leader.value_or(rank->second), rank->second);
    }
  }
  return leader;
}

// Whatever two leaders say is true, so they need no election. The later one in the roster gives
// way.
void Nodes::choose_role(const Group& group, Session& session) {
  bool& leads = session.announcement.leads;
  const bool is_leaving = session.own.report.has_left || group.run.attempt.nodes->is_alone;
  if (is_leaving) leads = false;
  if (is_leaving || group.run.outcome) return;
  bool wants_all_keys = session.needs_all_keys;
  if (group.roster()) {
    const std::uint32_t own_rank = group.roster()->node_rank;
    const std::optional<std::uint32_t> leader = other_leader(group, session);
    const auto first_present = std::ranges::find_if(*group.peers, is_present);
    if (leader) {
      leads = leads && own_rank < *leader;
    } else if (session.hears_all && first_present - group.peers->begin() == own_rank) {
      leads = true;
    }
    wants_all_keys = leads || !leader;
  }
  if (std::exchange(session.wants_all_keys, wants_all_keys) == wants_all_keys) return;
  context_.emit(EtcdRequest{
      group.id(), EtcdRequest::Listen{wants_all_keys ? Hearing::all_keys : Hearing::public_keys}});
}

// Nothing if this node has never had anything to say to all.
std::optional<Announcement> Nodes::announcement_of(const Group& group, Session& session) {
  Announcement announcement = session.announcement;
  session.has_announced =
      session.has_announced || announcement.leads || !announcement.error.empty();
  if (!session.has_announced) return std::nullopt;
  // Until there is more to say, the roll call stands, and nobody is woken.
  const Summary& summary = *group.summary;
  if (announcement.leads &&
      (summary.attempt > 1 || summary.master_port != 0 || !summary.excerpts.empty())) {
    announcement.summary = summary;
  }
  return announcement;
}

void Nodes::update_summary(const Group& group, const Session& session) {
  Summary& summary = group.summary.edit();
  const std::uint32_t attempt = group.run.attempt.number;
  if (summary.attempt != attempt) summary = {.convener = session.own.convener, .attempt = attempt};
  if (session.hears_all) {
    summary.still_ranks = still_ranks_of_peers(group);
    return summarize(group, summary);
  }
  const std::optional<std::uint32_t> leader = other_leader(group, session);
  if (!leader) return;
  const Summary& told = session.keys.announcements.at(group.roster()->nodes[*leader].id).summary;
  if (told.attempt > attempt) return on_verdict_missed(group);
  if (told.attempt < attempt) return;
  summary = told;
  for (const Summary::Excerpt& excerpt : summary.excerpts) {
    if (excerpt.node_rank >= group.peers->size()) continue;
    Peer& peer = group.peers.edit()[excerpt.node_rank];
    peer.report = excerpt.report;
    peer.troubled_revision = excerpt.troubled_revision;
    peer.is_lost = peer.is_lost || excerpt.is_lost;
    review_peer(group, excerpt.node_rank);
  }
  if (group.peers->at(group.roster()->node_rank).is_lost) on_lease_ended(group);
}

}  // namespace tether::core

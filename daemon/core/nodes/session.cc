// The exchange of keys with the other nodes, and the lease.

#include <fmt/format.h>

#include <algorithm>

#include "common/units.h"
#include "common/version.h"
#include "daemon/core/nodes/nodes.h"
#include "daemon/core/nodes/report.h"
#include "daemon/core/rules/nodes/verdict.h"

namespace tether::core {
namespace {

Cause loss_of_private_etcd(const Group& group, const std::string& error) {
  const Rendezvous& rendezvous = *group.spec.rendezvous;
  const Roster& roster = *group.roster();
  const std::string host = rendezvous.etcd_host();
  return {.kind = CauseKind::lost,
          .message = fmt::format(
              "the job's private etcd on this node has not answered for {}, so the group cannot go "
              "on; with an outside etcd it depends on no single node",
              common::format_duration(rendezvous.lease)),
          .evidence = error.empty() ? std::vector<std::string>{} : std::vector{error},
          .host = host == roster.master_address ? roster.nodes[0].host : host};
}

}  // namespace

void Nodes::publish_changes() {
  if (context_.is_recovering()) return;
  for (const GroupId id : std::exchange(changed_, {})) {
    const Group* group = groups_.find(id);
    const bool is_over = group == nullptr || group->run.outcome;
    if (!sessions_.contains(id)) {
      if (is_over || !group->run.started_at) continue;
      open(*group);
    }
    Session& session = sessions_.at(id);
    if (group != nullptr) publish(*group, session);
    if (!is_over) continue;
    // Once all nodes have a verdict that ends the group, they need nothing more from this one.
    const bool is_needed = group == nullptr || session.own.report.has_left;
    context_.emit(EtcdRequest{id, EtcdRequest::Close{is_needed && session.etcd_error.empty()}});
    context_.set_timer({id, TimerKind::meeting}, std::nullopt);
    context_.set_timer({id, TimerKind::more_nodes}, std::nullopt);
    sessions_.erase(id);
  }
}

void Nodes::open(const Group& group) {
  const Rendezvous& rendezvous = *group.spec.rendezvous;
  Session& session = sessions_[group.id()];
  session.own = {
      .version = common::version(),
      .host = rendezvous.host,
      .nodes = rendezvous.nodes,
      .fewest_nodes = rendezvous.fewest_nodes(),
      .node_rank = rendezvous.node_rank,
      .replicas = group.task_specs[0].replicas,
      .grace = group.task_specs[0].grace,
      .may_be_spare = group.spec.max_restarts > 0 || rendezvous.fewest_nodes() < rendezvous.nodes};
  session.wants_all_keys = group.roster().has_value();
  context_.emit(EtcdRequest{
      group.id(), EtcdRequest::Open{group.run.node->id, rendezvous, group.roster().has_value()}});
  group.roster() ? join_roster(group, session) : begin_meeting(group, session);
}

void Nodes::publish(const Group& group, Session& session) {
  const GroupRun& run = group.run;
  Node& own = session.own;
  if (const std::optional<Verdict>& verdict = run.attempt.nodes->verdict) {
    // The report stays as it was. The others must learn that this node has left only if they may
    // wait for it: for a restart, or because they do not share its verdict.
    own.report.has_left = run.outcome && (verdict->restarts || run.attempt.nodes->is_alone);
    if (awaits_cleanups(group) && has_cleaned_up(group)) {
      own.report.has_cleaned_up = true;
      own.report.cleanup_failures = run.attempt.cleanup_failures;
    }
  } else {
    own.report = report_of(group);
    // A port is published only once it is stored, since a new daemon would otherwise choose
    // another.
    if (own.report.port != session.stored_port) own.report.port = 0;
  }
  if (session.has_listed) {
    choose_role(group, session);
    context_.emit(
        EtcdRequest{group.id(), EtcdRequest::Publish{own, announcement_of(group, session)}});
  }
  if (!run.outcome && !run.ports.empty() && session.port != run.ports.back()) {
    session.port = run.ports.back();
    context_.emit(ConfirmPort{group.id(), session.port});
  }
}

void Nodes::on_port_stored(const PortStored& stored) {
  const auto session = sessions_.find(stored.group);
  if (session == sessions_.end()) return;
  session->second.stored_port = stored.port;
  note_change(stored.group);
}

void Nodes::on_news(EtcdNews news) {
  const auto found = sessions_.find(news.group);
  if (found == sessions_.end()) return;
  Session& session = found->second;
  const Group& group = groups_.get(news.group);
  if (auto* address = std::get_if<EtcdNews::Address>(&news.what)) {
    session.own.address = std::move(address->address);
  } else if (auto* keys = std::get_if<EtcdNews::Keys>(&news.what)) {
    session.etcd_error.clear();
    on_keys(group, session, std::move(*keys));
  } else if (const auto* renewed = std::get_if<EtcdNews::Renewed>(&news.what)) {
    session.etcd_error.clear();
    on_renewed(group, session, renewed->at);
  } else if (auto* error = std::get_if<EtcdNews::Error>(&news.what)) {
    session.etcd_error = std::move(error->message);
    if (group.roster()) return;
    if (error->is_lasting) return fail_meeting(group, session.etcd_error);
    if (session.is_overdue) on_meeting_overdue(group);
  } else {
    on_lease_ended(group);
  }
}

void Nodes::on_renewed(const Group& group, Session& session, Time at) {
  if (!std::exchange(session.renewed_at, at)) context_.revisit(group);
  if (!group.roster()) {
    if (session.is_spare) extend_spare(group, session, at);
    return;
  }
  set_deadline(group, at + group.spec.rendezvous->lease);
  if (group.run.attempt.nodes->master_port != 0) renew_tasks(group, session);
}

void Nodes::on_keys(const Group& group, Session& session, EtcdNews::Keys keys) {
  context_.revisit(group);
  if (keys.listed_at != 0) {
    // A verdict that made this node's proposal needless may have come and gone unseen.
    session.proposed_for = 0;
    session.convened_after.reset();
    session.hears_all = keys.hearing == Hearing::all_keys;
    session.keys.announcements.clear();
  }
  for (auto& [id, announcement] : keys.announcements) {
    // Without its leader, the run that a spare waits for may be gone.
    if (!announcement) session.next_look = context_.time();
    session.keys.announcements.erase(id);
    if (announcement) session.keys.announcements[id] = std::move(*announcement);
  }
  if (const auto own = session.keys.announcements.find(group.run.node->id);
      !std::exchange(session.has_listed, true) && own != session.keys.announcements.end()) {
    // The others rely on what the last daemon has announced.
    session.has_announced = true;
    session.announcement.leads = own->second.leads;
  }
  if (keys.listed_at != 0 && keys.hearing != Hearing::public_keys) {
    // The keys that a whole list lacks have been deleted since the last news.
    std::set<NodeId> missing;
    for (const auto& [id, arrival] : session.keys.nodes) missing.insert(id);
    for (const auto& [id, rank] : session.node_ranks) missing.insert(id);
    for (const EtcdNews::NodeKey& key : keys.nodes) missing.erase(key.id);
    for (const NodeId id : missing) keys.nodes.push_back({.id = id, .modified = keys.listed_at});
  }
  for (EtcdNews::NodeKey& key : keys.nodes) {
    session.keys.nodes.erase(key.id);
    if (key.node) session.keys.nodes[key.id] = {std::move(*key.node), key.created, key.modified};
    note_peer(group, session, key.id, key.modified);
  }
  for (auto& [convener, verdict, revision] : keys.verdicts) {
    const std::pair name{convener, verdict.attempt};
    Decision& known = session.keys.verdicts[name];
    if (known.revision == 0) {
      known = {convener, std::move(verdict)};
      if (keys.listed_at == 0) session.next_look = context_.time();
    }
    known.revision = revision;
  }
  if (!group.roster()) return;
  if (!session.hears_all) session.keys.nodes.clear();
  adopt_if_decided(group, session);
  if (!group.peers->empty() && group.peers->at(group.roster()->node_rank).is_lost) {
    on_lease_ended(group);
  }
}

// That node's key has been written or deleted at `revision`.
void Nodes::note_peer(const Group& group, const Session& session, NodeId id,
                      std::int64_t revision) {
  const auto rank = session.node_ranks.find(id);
  if (rank == session.node_ranks.end()) return;
  group.peers.edit().resize(session.node_ranks.size());
  Peer& peer = group.peers.edit()[rank->second];
  if (const auto key = session.keys.nodes.find(id); key != session.keys.nodes.end()) {
    const Node& node = key->second.node;
    if (node.report.attempt != peer.report.attempt) peer.troubled_revision = 0;
    peer.is_joining = node.convener == NodeId{};
    peer.report = node.report;
    if (!peer.is_joining && node.convener != session.own.convener) peer.report = {.has_left = true};
  } else {
    peer.is_lost = true;
  }
  if (peer.troubled_revision == 0 && (peer.report.cause || !is_present(peer))) {
    peer.troubled_revision = revision;
  }
  review_peer(group, rank->second);
}

void Nodes::review_peer(const Group& group, std::uint32_t node_rank) {
  Peer& peer = group.peers.edit()[node_rank];
  if (!is_present(peer) && !peer.absent_since) peer.absent_since = context_.time();
  note_success(group, node_rank);
}

void Nodes::join_roster(const Group& group, Session& session) {
  session.own.convener = group.roster()->convener;
  list_peers(group, session);
  set_deadline(group, context_.time() + group.spec.rendezvous->lease);
}

void Nodes::list_peers(const Group& group, Session& session) {
  const std::vector<Roster::Entry>& nodes = group.roster()->nodes;
  session.node_ranks.clear();
  for (std::uint32_t rank = 0; rank < nodes.size(); ++rank)
    session.node_ranks[nodes[rank].id] = rank;
  group.peers.edit().clear();
  if (session.has_listed) group.peers.edit().resize(nodes.size());
  if (!session.hears_all) return;
  const std::int64_t called_at = session.keys.latest_verdict();
  for (const Roster::Entry& node : nodes) {
    const auto key = session.keys.nodes.find(node.id);
    note_peer(group, session, node.id,
              key != session.keys.nodes.end() ? key->second.modified : called_at);
  }
}

void Nodes::set_deadline(const Group& group, Time at) {
  context_.set_timer({group.id(), TimerKind::meeting}, at);
}

void Nodes::on_meeting_overdue(const Group& group) {
  const bool was_spare = !group.roster() && group.run.attempt.nodes->verdict;
  if (group.run.outcome || was_spare) return;
  const Rendezvous& rendezvous = *group.spec.rendezvous;
  Session& session = sessions_.at(group.id());
  const std::string& error = session.etcd_error;
  if (!group.roster()) return end_meeting(group, session);
  if (rendezvous.is_private() && !group.run.etcd->is_serving()) {
    return end_alone(group, loss_of_private_etcd(group, error));
  }
  cut_off(group,
          fmt::format("it could not reach etcd for {}{}", common::format_duration(rendezvous.lease),
                      error.empty() ? "" : " (" + error + ")"));
}

void Nodes::on_lease_ended(const Group& group) {
  cut_off(group, "its lease has ended, so the other nodes count it as lost");
}

void Nodes::on_verdict_missed(const Group& group) {
  cut_off(group, "the other nodes have restarted, and it has missed their verdict");
}

void Nodes::cut_off(const Group& group, const std::string& reason) {
  end_alone(group, {.kind = CauseKind::lost,
                    .message = "this node is cut off: " + reason,
                    .host = group.spec.rendezvous->host});
}

}  // namespace tether::core

// Meeting the other nodes, and the exchange of keys with them.

#include <fmt/format.h>

#include <algorithm>

#include "common/units.h"
#include "common/version.h"
#include "daemon/core/nodes/nodes.h"
#include "daemon/core/nodes/report.h"
#include "daemon/core/rules/verdict.h"

namespace tether::core {
namespace {

constexpr const char* kLeaseEnded = "its lease has ended, so the other nodes count it as lost";

// A new daemon that finds the time for the meeting used up waits this long to hear from etcd. The
// others may have come meanwhile, and if not it can say which are missing.
constexpr Duration kLastLook = std::chrono::seconds{1};

Cause no_meeting(const std::string& message) {
  return {.kind = CauseKind::spawn, .exit_code = 125, .message = "rendezvous: " + message};
}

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
    const Verdict* verdict = group != nullptr && group->run.attempt.nodes->verdict
                                 ? &*group->run.attempt.nodes->verdict
                                 : nullptr;
    const bool is_needed = verdict == nullptr || verdict->restarts || !session.own.error.empty();
    context_.emit(EtcdRequest{id, EtcdRequest::Close{is_needed && session.etcd_error.empty()}});
    context_.set_timer({id, TimerKind::meeting}, std::nullopt);
    sessions_.erase(id);
  }
}

void Nodes::open(const Group& group) {
  const Rendezvous& rendezvous = *group.spec.rendezvous;
  Session& session = sessions_[group.id()];
  session.own = {.version = common::version(),
                 .host = rendezvous.host,
                 .nodes = rendezvous.nodes,
                 .node_rank = rendezvous.node_rank,
                 .replicas = group.task_specs[0].replicas};
  context_.emit(EtcdRequest{
      group.id(), EtcdRequest::Open{group.run.node->id, rendezvous, group.roster().has_value()}});
  if (group.roster()) return join_roster(group, session);
  // The time counts from the group's start, however many daemons there have been since.
  const Duration left = rendezvous.timeout - (context_.wall() - *group.run.started_at);
  set_deadline(group, context_.time() + std::min(std::max(left, kLastLook), rendezvous.timeout));
}

void Nodes::publish(const Group& group, Session& session) {
  const GroupRun& run = group.run;
  Node& own = session.own;
  if (const std::optional<Verdict>& verdict = run.attempt.nodes->verdict) {
    // The others have the verdict too, so the report stays as it was. They must learn that this
    // node has left only if they wait for it: for a restart, or still for the meeting.
    own.report.has_left = run.outcome && (verdict->restarts || !own.error.empty());
  } else {
    own.report = report_of(group);
    // A port is published only once it is stored, since a new daemon would otherwise choose
    // another.
    if (own.report.port != session.stored_port) own.report.port = 0;
  }
  if (session.has_listed) context_.emit(EtcdRequest{group.id(), EtcdRequest::Publish{own}});
  if (!run.outcome && !run.ports.empty() && session.port != run.ports.back()) {
    session.port = run.ports.back();
    context_.emit(ConfirmPort{group.id(), session.port});
  }
  if (session.proposed_for == run.attempt.number) return;
  if (std::optional<Verdict> proposal = reach_verdict(group)) {
    session.proposed_for = proposal->attempt;
    context_.emit(
        EtcdRequest{group.id(), EtcdRequest::Propose{own.convener, std::move(*proposal)}});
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
    if (group.roster()) set_deadline(group, renewed->at + group.spec.rendezvous->lease);
  } else if (auto* error = std::get_if<EtcdNews::Error>(&news.what)) {
    session.etcd_error = std::move(error->message);
    if (error->is_lasting && !group.roster()) end_alone(group, no_meeting(session.etcd_error));
  } else {
    cut_off(group, kLeaseEnded);
  }
}

void Nodes::on_keys(const Group& group, Session& session, EtcdNews::Keys keys) {
  session.has_listed = true;
  context_.revisit(group);
  if (keys.listed_at != 0) {
    // A verdict that made this node's proposal needless may have come and gone unseen.
    session.proposed_for = 0;
    // The keys that a whole list lacks have been deleted since the last news.
    std::set<NodeId> missing;
    for (const auto& [id, arrival] : session.arrivals) missing.insert(id);
    for (const auto& [id, rank] : session.node_ranks) missing.insert(id);
    for (const EtcdNews::NodeKey& key : keys.nodes) missing.erase(key.id);
    for (const NodeId id : missing) keys.nodes.push_back({.id = id, .modified = keys.listed_at});
  }
  for (EtcdNews::NodeKey& key : keys.nodes) note_key(group, session, std::move(key));
  for (auto& [convener, verdict] : keys.verdicts) {
    session.verdicts.try_emplace({convener, verdict.attempt}, std::move(verdict));
  }
  if (!group.roster()) meet(group, session);
  if (!group.roster()) return;
  adopt_if_decided(group);
  if (!group.peers->empty() && group.peers->at(group.roster()->node_rank).is_lost) {
    cut_off(group, kLeaseEnded);
  }
}

void Nodes::note_key(const Group& group, Session& session, EtcdNews::NodeKey key) {
  // If the last daemon drew up the roster, the others may not all have seen that yet.
  if (key.id == group.run.node->id && key.node && session.own.called.empty()) {
    session.own.called = key.node->called;
  }
  if (!group.roster()) {
    session.arrivals.erase(key.id);
    if (key.node) session.arrivals[key.id] = {std::move(*key.node), key.created};
    return;
  }
  const auto rank = session.node_ranks.find(key.id);
  if (rank == session.node_ranks.end()) return;
  group.peers.edit().resize(session.node_ranks.size());
  Peer& peer = group.peers.edit()[rank->second];
  if (key.node) {
    if (key.node->report.attempt != peer.report.attempt) peer.troubled_revision = 0;
    peer.report = std::move(key.node->report);
    const NodeId convener = key.node->convener;
    if (convener != NodeId{} && convener != session.own.convener) peer.report.has_left = true;
  } else {
    peer.is_lost = true;
  }
  if (peer.troubled_revision == 0 && (peer.report.cause || !is_present(peer))) {
    peer.troubled_revision = key.modified;
  }
  note_success(group, rank->second);
}

void Nodes::meet(const Group& group, Session& session) {
  const bool had_failed = !session.own.error.empty();
  std::optional<Roster> roster = gather(session.arrivals, group.run.node->id, session.own);
  if (!roster) {
    if (!had_failed && !session.own.error.empty()) end_alone(group, no_meeting(session.own.error));
    return;
  }
  group.run.node.edit().roster = roster;
  context_.save(group);
  const std::string message =
      fmt::format("node {} of {} runs {}{} of {}", roster->node_rank, roster->nodes.size(),
                  group.tasks.size() > 1 ? group.task_name(0) + " to " : "",
                  group.task_name(group.tasks.size() - 1), roster->world_size);
  context_.log(group, "group_gathered", message);
  context_.notice(group, message);
  join_roster(group, session);
  for (auto& [id, arrival] : std::exchange(session.arrivals, {})) {
    note_key(group, session,
             {.id = id, .node = std::move(arrival.node), .modified = arrival.revision});
  }
}

void Nodes::join_roster(const Group& group, Session& session) {
  const Roster& roster = *group.roster();
  session.own.convener = roster.convener;
  for (std::uint32_t rank = 0; rank < roster.nodes.size(); ++rank) {
    session.node_ranks[roster.nodes[rank].id] = rank;
  }
  set_deadline(group, context_.time() + group.spec.rendezvous->lease);
}

void Nodes::adopt_if_decided(const Group& group) {
  const auto session = sessions_.find(group.id());
  if (session == sessions_.end() || group.run.attempt.nodes->verdict) return;
  const auto verdict =
      session->second.verdicts.extract({group.roster()->convener, group.run.attempt.number});
  if (verdict) adopt(group, verdict.mapped());
}

void Nodes::set_deadline(const Group& group, Time at) {
  context_.set_timer({group.id(), TimerKind::meeting}, at);
}

void Nodes::on_meeting_overdue(const Group& group) {
  if (group.run.outcome) return;
  const Rendezvous& rendezvous = *group.spec.rendezvous;
  Session& session = sessions_.at(group.id());
  const std::string& error = session.etcd_error;
  if (group.roster() && rendezvous.is_private() && !group.run.etcd->is_serving()) {
    return end_alone(group, loss_of_private_etcd(group, error));
  }
  if (group.roster()) {
    return cut_off(group, fmt::format("it could not reach etcd for {}{}",
                                      common::format_duration(rendezvous.lease),
                                      error.empty() ? "" : " (" + error + ")"));
  }
  give_up(session.arrivals, rendezvous.timeout, session.own);
  if (!error.empty() || !session.arrivals.contains(group.run.node->id)) {
    session.own.error = fmt::format(
        "cannot reach etcd at {}{}", error.empty() ? rendezvous.endpoints[0] : error,
        rendezvous.is_private() ? "; the node with that address starts it, so check that the job "
                                  "runs there, and that the port is open and not in other use"
        : rendezvous.uses_tls   ? "; check the address, and the certificates of both sides"
                                : "");
  }
  end_alone(group, no_meeting(session.own.error));
}

void Nodes::cut_off(const Group& group, const std::string& reason) {
  end_alone(group, {.kind = CauseKind::lost,
                    .message = "this node is cut off: " + reason,
                    .host = group.spec.rendezvous->host});
}

}  // namespace tether::core

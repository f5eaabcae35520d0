#include "daemon/cluster/session.h"

#include "common/units.h"
#include "common/version.h"
#include "daemon/core/nodes.h"
#include "daemon/core/verdict.h"
#include "daemon/runtime/loop/log.h"
#include "daemon/store/codec.h"

namespace tether::cluster {
namespace {

using core::NodeId;

constexpr const char* kLapsed = "its lease has ended, so the other nodes count it as lost";

// Below a job's folder: node/ID for each node, and verdict/CONVENER/ATTEMPT.
std::string node_key(const std::string& folder, NodeId id) {
  return folder + "/node/" + std::to_string(number(id));
}

std::string verdict_prefix(const std::string& folder, NodeId convener) {
  return folder + "/verdict/" + std::to_string(number(convener)) + "/";
}

core::Cause no_meeting(const std::string& message) {
  return {.kind = core::CauseKind::spawn, .exit_code = 125, .message = "rendezvous: " + message};
}

}  // namespace

Session::Session(runtime::Loop& loop, const core::Group& group,
                 std::function<void(core::Event)> step, runtime::Action on_written)
    : group_(group.id()),
      id_(group.run.node),
      rendezvous_(*group.spec.rendezvous),
      step_(std::move(step)),
      folder_("/tether/" + rendezvous_.job),
      own_{.version = common::version(),
           .host = rendezvous_.host,
           .nodes = rendezvous_.nodes,
           .node_rank = rendezvous_.node_rank,
           .replicas = group.task_specs[0].replicas},
      patience_(loop),
      presence_(loop, rendezvous_, id_, folder_, node_key(folder_, id_),
                group.run.roster.has_value(), callbacks(std::move(on_written))) {
  if (group.run.roster) {
    take_seat(*group.run.roster);
  } else {
    patience_.start(rendezvous_.timeout, [this] { on_late(); });
  }
}

Presence::Callbacks Session::callbacks(runtime::Action on_written) {
  return {.on_address = [this](std::string address) { own_.address = std::move(address); },
          .on_changes = [this](const std::vector<Change>& changes,
                               std::int64_t listed_at) { on_changes(changes, listed_at); },
          .on_renewed =
              [this](core::Time at) {
                error_.clear();
                if (!peers_.empty())
                  patience_.start(at + rendezvous_.lease, [this] { on_cut_off(""); });
              },
          .on_lapsed = [this] { on_cut_off(kLapsed); },
          .on_error =
              [this](std::string error) {
                if (error_.empty()) runtime::log(runtime::LogLevel::warning, "etcd at " + error);
                error_ = std::move(error);
              },
          .on_written = std::move(on_written)};
}

void Session::update(const core::Group& group, int stored_port) {
  const std::optional<core::Verdict>& verdict = group.run.round.verdict;
  if (verdict) {
    // The others have it too. They need no more of this node, unless they wait for it to restart.
    is_needless_ = !verdict->restarts && own_.error.empty();
    own_.report.has_left = !is_needless_ && group.run.outcome;
  } else {
    own_.report = report_of(group);
    if (own_.report.port != stored_port) own_.report.port = 0;
  }
  publish();
  if (proposed_for_ == group.run.attempt) return;
  if (const std::optional<core::Verdict> proposal = reach_verdict(group)) {
    proposed_for_ = proposal->attempt;
    presence_.propose(verdict_prefix(folder_, own_.convener) + std::to_string(proposed_for_),
                      store::encode(*proposal));
  }
}

void Session::publish() {
  if (may_publish_) presence_.publish(store::encode(own_));
}

void Session::on_changes(const std::vector<Change>& changes, std::int64_t listed_at) {
  error_.clear();
  may_publish_ = true;
  const std::string nodes = folder_ + "/node/";
  std::set<NodeId> present;
  for (const Change& change : changes) {
    if (!change.key.starts_with(nodes)) continue;
    const NodeId id{std::strtoull(&change.key[nodes.size()], nullptr, 10)};
    present.insert(id);
    note_node(id, change);
  }
  if (listed_at != 0) {
    std::erase_if(arrivals_, [&](const auto& entry) { return !present.contains(entry.first); });
    for (const auto& [id, rank] : node_ranks_) {
      if (!present.contains(id)) note_node(id, {.modified = listed_at});
    }
  }
  if (peers_.empty()) meet();

  // The verdict first: a node that has it may already speak of the next attempt.
  for (const Change& change : changes) {
    if (peers_.empty() || !change.value ||
        !change.key.starts_with(verdict_prefix(folder_, own_.convener)))
      continue;
    if (auto verdict = store::decode<core::Verdict>(*change.value))
      step_(core::Decided{group_, std::move(*verdict)});
  }
  if (!peers_.empty() && peers_[node_ranks_.at(id_)].is_lost) return on_cut_off(kLapsed);
  core::PeersChanged event{group_};
  for (const std::uint32_t rank : std::exchange(changed_, {})) event.peers[rank] = peers_[rank];
  if (!event.peers.empty()) step_(std::move(event));
  publish();
}

void Session::note_node(NodeId id, const Change& change) {
  core::Node node;
  if (change.value)
    node = store::decode<core::Node>(*change.value)
               .value_or(core::Node{.version = "another", .host = "a node"});
  // After a restart of this daemon, the others may not all have seen its call yet.
  if (id == id_ && own_.called.empty()) own_.called = node.called;
  if (peers_.empty()) {
    arrivals_[id] = {std::move(node), change.created};
    if (!change.value) arrivals_.erase(id);
    return;
  }
  const auto rank = node_ranks_.find(id);
  if (rank == node_ranks_.end()) return;
  core::Peer& peer = peers_[rank->second];
  if (change.value) {
    if (node.report.attempt != peer.report.attempt) peer.troubled_revision = 0;
    peer.report = std::move(node.report);
    peer.report.has_left |= node.convener != NodeId{} && node.convener != own_.convener;
  }
  peer.is_lost = peer.is_lost || !change.value;
  if (peer.troubled_revision == 0 && (peer.report.cause || !is_present(peer))) {
    peer.troubled_revision = change.modified;
  }
  changed_.insert(rank->second);
}

void Session::meet() {
  const bool had_failed = !own_.error.empty();
  if (std::optional<core::Roster> roster = gather(arrivals_, id_, own_)) {
    take_seat(*roster);
    step_(core::Gathered{group_, std::move(*roster)});
    for (const auto& [id, arrival] : std::exchange(arrivals_, {})) {
      note_node(id, {.value = store::encode(arrival.node), .modified = arrival.revision});
    }
  } else if (!had_failed && !own_.error.empty()) {
    step_(core::Stranded{group_, no_meeting(own_.error)});
  }
}

void Session::take_seat(const core::Roster& roster) {
  own_.convener = roster.convener;
  peers_.resize(roster.nodes.size());
  for (std::uint32_t rank = 0; rank < roster.nodes.size(); ++rank)
    node_ranks_[roster.nodes[rank].id] = rank;
  presence_.seat();
  patience_.start(rendezvous_.lease, [this] { on_cut_off(""); });
}

void Session::on_late() {
  give_up(arrivals_, rendezvous_.timeout, own_);
  if (!error_.empty() || !arrivals_.contains(id_)) {
    own_.error =
        "cannot reach etcd at " + (error_.empty() ? rendezvous_.endpoints[0] : error_) +
        (rendezvous_.uses_tls ? "; check the address, and the certificates of both sides" : "");
  }
  step_(core::Stranded{group_, no_meeting(own_.error)});
}

void Session::on_cut_off(const std::string& message) {
  const std::string silence = "it could not reach etcd for " +
                              common::format_duration(rendezvous_.lease) +
                              (error_.empty() ? "" : " (" + error_ + ")");
  step_(core::Stranded{group_,
                       {.kind = core::CauseKind::lost,
                        .message = "this node is cut off: " + (message.empty() ? silence : message),
                        .host = rendezvous_.host}});
}

}  // namespace tether::cluster

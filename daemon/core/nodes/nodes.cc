// What the other nodes' reports mean for the group on this one.

#include "daemon/core/nodes/nodes.h"

#include <algorithm>

#include "daemon/core/nodes/report.h"
#include "daemon/core/rules/nodes/verdict.h"

namespace tether::core {

void Nodes::follow_peers(const Group& group) {
  const GroupAttempt& attempt = group.run.attempt;
  if (group.run.outcome) return;
  const auto found = sessions_.find(group.id());
  Session* session = found != sessions_.end() ? &found->second : nullptr;
  if (group.run.node->next_roster && !attempt.nodes->verdict) take_next_roster(group, session);
  if (!group.roster() && session != nullptr) meet(group, *session);
  if (!group.roster()) return;
  if (session != nullptr) adopt_if_decided(group, *session);
  if (session != nullptr && awaits_cleanups(group)) share_cleanups(group, *session);
  if (attempt.nodes->verdict) return;
  const Time now = context_.time();
  if (attempt.cause) note_trouble(group, std::min(attempt.decided_at.value_or(now), now));
  if (session == nullptr || group.peers->empty()) return;
  update_summary(group, *session);
  if (attempt.nodes->verdict) return;
  for (std::uint32_t rank = 0; rank < group.peers->size(); ++rank) {
    const std::optional<Cause> cause =
        rank != group.roster()->node_rank ? trouble_on(group, rank) : std::nullopt;
    if (!cause) continue;
    note_trouble(group, now);
    const Peer& peer = group.peers->at(rank);
    if (!is_present(peer) || peer.report.stops) stop_for_peer(group, *cause, peer);
  }
  if (attempt.settle_until && attempt.deciding_task &&
      (group.summary->is_settled || !awaits_culprit_on_any_node(group, report_of(group)))) {
    lifecycle_.end_settling(group.id());
  }
  start_if_all_are_ready(group, *session);
  if (group.spec.stall) stall_if_all_are_silent(group);
  if (session->hears_all) propose_if_due(group, *session);
  if (group.summary->restart_cause) await_restart(group, *session);
}

// A node that has succeeded may leave, and its key end with its lease. So its success is stored
// here, and stands in for the key if a new daemon does not find that.
void Nodes::note_success(const Group& group, std::uint32_t node_rank) {
  const std::uint32_t attempt = group.run.attempt.number;
  std::vector<std::uint32_t>& succeeded = group.run.attempt.nodes.edit().succeeded;
  NodeReport& report = group.peers.edit().at(node_rank).report;
  if (std::ranges::count(succeeded, node_rank) > 0) {
    if (report.attempt != 0) return;
    report.attempt = attempt;
    report.is_done = true;
  } else if (report.attempt == attempt && report.is_done && !report.cause &&
             !report.has_all_evidence) {
    succeeded.push_back(node_rank);
    context_.save(group);
  }
}

void Nodes::note_trouble(const Group& group, Time at) {
  std::optional<Now>& troubled_at = group.run.attempt.nodes.edit().troubled_at;
  if (troubled_at) return;
  troubled_at = {at, context_.wall() - (context_.time() - at)};
  context_.save(group);
}

void Nodes::stop_for_peer(const Group& group, Cause cause, const Peer& peer) {
  const GroupAttempt& attempt = group.run.attempt;
  if (!group.is_going() && !attempt.settle_until) return;
  if (is_present(peer) && peer.report.wants_stacks && !group.active.empty()) {
    watchdog_.request_stacks(group,
                             {.kind = StackRequest::Kind::settled, .reason = describe(cause)});
  }
  // A cause that another node has published is not published again. The loss of a node is, since
  // this node may be the only one to have seen it.
  if (!attempt.decided_at && is_present(peer)) attempt.nodes.edit().echoed_at = context_.time();
  lifecycle_.fail({.group = group.id(), .cause = std::move(cause), .at = context_.time()});
}

void Nodes::start_if_all_are_ready(const Group& group, const Session& session) {
  const GroupAttempt& attempt = group.run.attempt;
  if (attempt.nodes->master_port != 0 || !session.renewed_at || group.summary->master_port == 0)
    return;
  attempt.nodes.edit().master_port = group.summary->master_port;
  renew_tasks(group, session);
  context_.save(group);
}

void Nodes::stall_if_all_are_silent(const Group& group) {
  const GroupAttempt& attempt = group.run.attempt;
  const bool stalls =
      group.summary->is_silent && group.is_going() && !group.active.empty() && group.is_silent();
  if (std::exchange(attempt.nodes.edit().has_stalled, stalls) == stalls) return;
  context_.save(group);
  if (!stalls) return;
  if (std::optional<Failure> failure = watchdog_.on_group_stall(group)) {
    lifecycle_.fail(std::move(*failure));
  }
}

void Nodes::adopt(const Group& group, Verdict verdict) {
  verdict.next.reset();
  group.run.attempt.nodes.edit().verdict = verdict;
  lifecycle_.adopt(group.id(), verdict);
}

// This node will hear no more of the others, so it ends the group with a verdict of its own.
void Nodes::end_alone(const Group& group, const Cause& cause) {
  const GroupAttempt& attempt = group.run.attempt;
  lifecycle_.rule_out_restart(group.id());
  attempt.nodes.edit().is_alone = true;
  if (std::optional<Verdict>& verdict = attempt.nodes.edit().verdict) {
    verdict->restarts = false;
    return;
  }
  const bool is_victim =
      attempt.deciding_task && group.attempt(*attempt.deciding_task).symptom.victim != Victim::no;
  adopt(group, {attempt.number, attempt.decided_at && !is_victim ? attempt.cause : cause,
                attempt.first_failure});
}

}  // namespace tether::core

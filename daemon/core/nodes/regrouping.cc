// The verdict of an attempt, and who runs the next one.

#include <fmt/format.h>

#include <algorithm>

#include "common/units.h"
#include "daemon/core/nodes/nodes.h"
#include "daemon/core/rules/nodes/roster.h"
#include "daemon/core/rules/nodes/verdict.h"

namespace tether::core {
namespace {

// For SIGKILL to do its work.
constexpr Duration kTimeToDie = std::chrono::seconds{2};

// A node that has gone may still run its tasks, but its keepers kill them a grace after its lease.
Time when_old_tasks_are_gone(const Group& group) {
  Time latest = Time::min();
  for (std::size_t rank = 0; rank < group.peers->size(); ++rank) {
    const Peer& peer = group.peers->at(rank);
    if (!left_unfinished(group, peer)) continue;
    latest = std::max(latest, *peer.absent_since + *group.roster()->nodes[rank].grace + kTimeToDie);
  }
  return latest;
}

bool runs_private_etcd(const Group& group, const std::string& host) {
  for (std::size_t rank = 0; rank < group.peers->size(); ++rank) {
    if (group.roster()->nodes[rank].host == host && group.peers->at(rank).report.hosts_etcd)
      return true;
  }
  return false;
}

std::string some_nodes(std::uint32_t count) {
  return count == 1 ? "a node" : fmt::format("{} nodes", count);
}

void call_off_restart(Verdict& verdict, const std::string& reason) {
  verdict.restarts = false;
  verdict.cause->evidence.push_back("the group was not restarted: " + reason);
}

}  // namespace

void Nodes::propose_if_due(const Group& group, Session& session) {
  if (session.proposed_for == group.run.attempt.number) return;
  std::optional<Verdict> verdict = reach_verdict(group);
  if (!verdict) return;
  if (verdict->restarts && group.roster()->may_change() && !plan_restart(group, session, *verdict))
    return;
  session.proposed_for = verdict->attempt;
  context_.emit(
      EtcdRequest{group.id(), EtcdRequest::Propose{session.own.convener, std::move(*verdict)}});
}

// Gives the verdict its roster, or takes the restart out of it. False if it is too early to say.
bool Nodes::plan_restart(const Group& group, const Session& session, Verdict& verdict) {
  const Cause& cause = *verdict.cause;
  std::vector<std::string> faulty_hosts = group.roster()->faulty_hosts;
  if (cause.host_fault) faulty_hosts.push_back(cause.host);
  std::optional<Roster> next =
      redraw(session.keys, *group.roster(), *group.peers, session.own, std::move(faulty_hosts));
  if (!next) {
    call_off_restart(verdict, "a node whose hardware has failed is not taken again");
    return true;
  }
  if (cause.host_fault && runs_private_etcd(group, cause.host)) {
    call_off_restart(verdict,
                     "the node whose hardware has failed runs the job's private etcd; "
                     "with an outside etcd it could be replaced");
    return true;
  }
  const std::uint32_t fewest = session.own.fewest_nodes;
  const std::uint32_t missing = fewest - std::min<std::uint32_t>(fewest, next->nodes.size());
  const bool must_leave = cause.host_fault && cause.host == session.own.host;
  if (missing > 0 || must_leave) {
    group.summary.edit().restart_cause = cause;
    group.summary.edit().missing_nodes = missing;
    const Duration timeout = group.spec.rendezvous->timeout;
    const Time due = group.run.attempt.nodes->short_since.value_or(context_.time()) + timeout;
    if (must_leave || context_.time() < due) {
      context_.set_timer({group.id(), TimerKind::more_nodes}, due);
      return false;
    }
    call_off_restart(verdict, fmt::format("after {} it was still {} short",
                                          common::format_duration(timeout), some_nodes(missing)));
    return true;
  }
  if (const Time safe = when_old_tasks_are_gone(group); context_.time() < safe) {
    context_.set_timer({group.id(), TimerKind::more_nodes}, safe);
    return false;
  }
  verdict.next = std::move(next);
  verdict.restart_count = group.run.restarts.count;
  return true;
}

void Nodes::await_restart(const Group& group, const Session& session) {
  const Cause& cause = *group.summary->restart_cause;
  if (cause.host_fault && cause.host == session.own.host) {
    // It does not wait with the others, since its replacement may come only when it has gone.
    return leave(group, {group.run.attempt.number, cause, group.run.attempt.first_failure});
  }
  std::optional<Time>& since = group.run.attempt.nodes.edit().short_since;
  if (since || group.summary->missing_nodes == 0) return;
  since = context_.time();
  context_.save(group);
  context_.emit(Changed{group.id()});
  const std::string message = fmt::format("{}; waiting up to {} for {} to join", describe(cause),
                                          common::format_duration(group.spec.rendezvous->timeout),
                                          some_nodes(group.summary->missing_nodes));
  context_.log(group, "group_awaiting_nodes", message);
  context_.notice(group, message);
}

void Nodes::adopt_if_decided(const Group& group, const Session& session) {
  const GroupAttempt& attempt = group.run.attempt;
  if (attempt.nodes->verdict) return;
  const auto found = session.keys.verdicts.find({group.roster()->convener, attempt.number});
  if (found == session.keys.verdicts.end()) {
    const auto is_ahead = [&](const Peer& peer) { return peer.report.attempt > attempt.number; };
    if (group.roster()->may_change() && std::ranges::any_of(*group.peers, is_ahead))
      on_verdict_missed(group);
    return;
  }
  const Verdict& verdict = found->second.verdict;
  if (verdict.next) {
    group.run.node.edit().next_roster = as_seen_by(*verdict.next, group.run.node->id);
    if (!group.run.node->next_roster) return leave(group, verdict);
  }
  adopt(group, verdict);
}

void Nodes::leave(const Group& group, const Verdict& verdict) {
  context_.notice(group, "the group goes on without this node");
  adopt(group, verdict);
  end_alone(group, *verdict.cause);
}

// Not before the restart, since the tasks of the last attempt keep their names until then.
void Nodes::take_next_roster(const Group& group, Session* session) {
  NodeIdentity& node = group.run.node.edit();
  const bool differs = node.roster->nodes != node.next_roster->nodes;
  node.roster = std::exchange(node.next_roster, std::nullopt);
  context_.save(group);
  if (differs) announce_place(group);
  if (session != nullptr) list_peers(group, *session);
}

// Once other nodes may take this one's place, its tasks must end even if its daemon cannot see to
// it.
void Nodes::renew_tasks(const Group& group, const Session& session) {
  const Rendezvous& rendezvous = *group.spec.rendezvous;
  if (group.spec.max_restarts == 0 || rendezvous.nodes == 1 || !group.roster()->may_change())
    return;
  const Time at = *session.renewed_at + rendezvous.lease + group.task_specs[0].grace;
  group.run.attempt.nodes.edit().kill_at = at;
  context_.save(group);
  for (const TaskIndex task : group.active)
    context_.emit(KillUnlessRenewed{group.key_of(task), at});
}

void Nodes::on_tasks_not_renewed(const Group& group, const AttemptKey& key) {
  const auto task = static_cast<TaskIndex>(key.index);
  if (!group.active.contains(task) || group.key_of(task) != key) return;
  if (!group.run.attempt.nodes->is_alone) on_lease_ended(group);
}

}  // namespace tether::core

// Clean-ups run after the verdict that ends the group. If any node has some, a second verdict adds
// those that have failed. It has the number of the next attempt, which never runs.

#include <algorithm>

#include "daemon/core/nodes/nodes.h"
#include "daemon/core/nodes/report.h"
#include "daemon/core/rules/nodes/verdict.h"

namespace tether::core {
namespace {

// A failure that came before the first verdict may be in it already.
void add_failure(Verdict& verdict, Cause failure) {
  if (!verdict.cause) {
    verdict.cause = std::move(failure);
    return;
  }
  std::vector<std::string>& evidence = verdict.cause->evidence;
  const std::string line = std::string{kAfterwards} + describe(failure);
  const bool is_known = describe(*verdict.cause) == describe(failure) ||
                        std::ranges::count(evidence, line) > 0 ||
                        (verdict.cause->host == failure.host &&
                         std::ranges::count(evidence, std::string{kAfterwards} + failure.message));
  if (!is_known && evidence.size() < kMostEvidence) evidence.push_back(line);
}

Verdict with_failed_cleanups(const Group& group) {
  Verdict verdict = *group.run.attempt.nodes->verdict;
  ++verdict.attempt;
  const Roster& roster = *group.roster();
  for (std::uint32_t rank = 0; rank < roster.nodes.size(); ++rank) {
    const bool is_own = rank == roster.node_rank;
    if (!is_own && rank >= group.peers->size()) continue;
    for (const std::string& message : is_own ? group.run.attempt.cleanup_failures
                                             : group.peers->at(rank).report.cleanup_failures) {
      add_failure(
          verdict,
          {.kind = CauseKind::cleanup, .message = message, .host = roster.nodes[rank].host});
    }
  }
  return verdict;
}

}  // namespace

void Nodes::share_cleanups(const Group& group, Session& session) {
  if (!has_cleaned_up(group)) return;
  const std::uint32_t number = group.run.attempt.number + 1;
  const auto found = session.keys.verdicts.find({group.roster()->convener, number});
  if (found != session.keys.verdicts.end()) return adopt_cleanups(group, found->second.verdict);

  // A node that lives may have many clean-ups, or may have missed the first verdict.
  if (!session.cleanups_due) {
    session.cleanups_due =
        context_.time() + context_.settings().limits.cleanup_timeout + group.spec.rendezvous->lease;
  }
  if (context_.time() >= *session.cleanups_due)
    return adopt_cleanups(group, with_failed_cleanups(group));
  context_.set_timer({group.id(), TimerKind::more_nodes}, *session.cleanups_due);

  const auto is_through = [](const Peer& peer) {
    return !is_present(peer) || peer.report.has_cleaned_up;
  };
  if (!session.hears_all || group.peers->empty() || !std::ranges::all_of(*group.peers, is_through))
    return;
  if (std::exchange(session.proposed_for, number) == number) return;
  context_.emit(EtcdRequest{
      group.id(), EtcdRequest::Propose{session.own.convener, with_failed_cleanups(group)}});
}

void Nodes::adopt_cleanups(const Group& group, Verdict verdict) {
  verdict.attempt = group.run.attempt.number;
  verdict.awaits_cleanups = false;
  adopt(group, std::move(verdict));
}

}  // namespace tether::core

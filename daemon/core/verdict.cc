#include "daemon/core/verdict.h"

#include <algorithm>

#include "common/units.h"
#include "daemon/core/ranking.h"
#include "daemon/core/restarts.h"
#include "daemon/core/stopping.h"

namespace tether::core {
namespace {

// It went away with its share of this attempt undone.
bool has_deserted(const Group& group, const Peer& peer) {
  return !is_present(peer) && !(peer.report.attempt >= group.run.attempt && peer.report.is_done);
}

Cause desertion(const Group& group, std::uint32_t node_rank) {
  const std::string node = "node " + std::to_string(node_rank);
  return {.kind = CauseKind::lost,
          .message = group.peers[node_rank].report.has_left
                         ? node + " has left the group"
                         : node + " has died or is cut off: its lease has ended",
          .host = group.run.roster->nodes[node_rank].host};
}

// All tasks of all nodes, with the evidence that there is.
Group whole_group(const Group& group, const NodeReport* own) {
  Group whole{.spec = {.keep_going = group.spec.keep_going, .settle = group.spec.settle}};
  whole.add_tasks({.name = group.task_specs[0].name, .replicas = group.run.roster->world_size});
  for (std::uint32_t node = 0; node < group.peers.size(); ++node) {
    const NodeReport& report =
        own != nullptr && node == group.run.roster->node_rank ? *own : group.peers[node].report;
    if (report.attempt != group.run.attempt) continue;
    for (const Witness& witness : report.witnesses) {
      if (witness.rank < whole.tasks.size()) whole.tasks[witness.rank] = witness.task;
    }
  }
  return whole;
}

class Inquest {
 public:
  explicit Inquest(const Group& group) : group_(group), whole_(whole_group(group, nullptr)) {
    std::vector<Sighting> sightings;
    for (const Peer& peer : group.peers) {
      if (peer.report.attempt != group.run.attempt) continue;
      const NodeReport& report = peer.report;
      sightings.insert(sightings.end(), report.sightings.begin(), report.sightings.end());
      quiet_.insert(quiet_.end(), report.quiet_ranks.begin(), report.quiet_ranks.end());
      if (interruption_.empty()) interruption_ = report.interruption;
    }
    stacks_ = compare(sightings);
  }

  // `first` is the node whose trouble came first.
  Cause explain(std::uint32_t first, std::string& first_failure) {
    const NodeReport& report = group_.peers[first].report;
    Cause cause = *trouble_on(group_, first);
    first_failure = cause.kind != CauseKind::interrupt ? cause.task : "";
    bool is_symptom = cause.kind == CauseKind::stall;
    if (const auto rank = report.deciding_rank; rank && report.attempt == group_.run.attempt &&
                                                *rank < whole_.tasks.size() &&
                                                whole_.tasks[*rank].failure) {
      cause = rank_from(*rank);
      const Task& blamed = whole_.tasks[rank_named(cause.task).value_or(*rank)];
      is_symptom = cause.kind == CauseKind::stall || blamed.symptom.victim != Victim::no;
    } else if (cause.kind == CauseKind::stall || cause.kind == CauseKind::timeout) {
      add_stacks(cause);
    }
    // A scheduler that ends a job signals all its processes at once, tether's among them.
    if (!interruption_.empty() &&
        (is_symptom || cause.signal == kSigTerm || cause.exit_code == 128 + kSigTerm)) {
      return {.kind = CauseKind::interrupt, .message = interruption_};
    }
    add_origin(cause);
    return with_deserters(std::move(cause), is_symptom);
  }

 private:
  std::optional<TaskIndex> rank_named(const std::string& task) const {
    const std::optional<TaskRange> found = whole_.find_tasks(task);
    return found ? std::optional{found->begin} : std::nullopt;
  }

  Cause rank_from(TaskIndex deciding) {
    whole_.run.deciding_task = deciding;
    if (may_wait_for_peer(whole_.tasks[deciding].symptom.victim)) {
      whole_.run.stuck_task = stuck_among(quiet_, rank_named(stacks_.odd_task));
      whole_.run.stack_evidence = stacks_.evidence;
    }
    return rank_failures(whole_);
  }

  void add_stacks(Cause& cause) const {
    const bool may_move = cause.task.empty() || cause.kind == CauseKind::stall;
    if (may_move && !stacks_.odd_task.empty() && stacks_.odd_task != cause.task) {
      if (!cause.task.empty()) cause.evidence.push_back(cause.task + std::string{kLateButAlike});
      cause.task = stacks_.odd_task;
    }
    cause.evidence.insert(cause.evidence.end(), stacks_.evidence.begin(), stacks_.evidence.end());
  }

  // The culprit's log is on its own node, so the others get its last lines here.
  void add_origin(Cause& cause) const {
    const std::optional<TaskIndex> rank = rank_named(cause.task);
    if (!rank) return;
    const std::vector<Roster::Entry>& nodes = group_.run.roster->nodes;
    cause.host =
        std::prev(std::ranges::upper_bound(nodes, *rank, {}, &Roster::Entry::first_rank))->host;
    for (const std::string& line : whole_.tasks[*rank].symptom.last_lines) {
      if (cause.message.find(line) == std::string::npos)
        cause.evidence.push_back("it printed: " + line);
    }
  }

  // A node's death shows on the others long before its lease ends.
  Cause with_deserters(Cause cause, bool is_symptom) const {
    for (std::uint32_t node = 0; node < group_.peers.size(); ++node) {
      if (!has_deserted(group_, group_.peers[node])) continue;
      Cause loss = desertion(group_, node);
      if (is_symptom) {
        loss.evidence.push_back("it first showed as: " + describe(cause));
        return loss;
      }
      if (cause.kind == CauseKind::lost && cause.host == loss.host) continue;
      cause.evidence.push_back(std::string{kAfterwards} + describe(loss));
      break;
    }
    return cause;
  }

  const Group& group_;
  Group whole_;
  Comparison stacks_;
  std::vector<TaskIndex> quiet_;
  std::string interruption_;
};

}  // namespace

std::optional<Cause> trouble_on(const Group& group, std::uint32_t node_rank) {
  const Peer& peer = group.peers[node_rank];
  if (peer.report.attempt != group.run.attempt || !peer.report.cause) {
    return has_deserted(group, peer) ? std::optional{desertion(group, node_rank)} : std::nullopt;
  }
  Cause cause = *peer.report.cause;
  const bool is_everyones =
      cause.task.empty() && (cause.kind == CauseKind::stall || cause.kind == CauseKind::timeout);
  if (!is_everyones && cause.host.empty()) cause.host = group.run.roster->nodes[node_rank].host;
  return cause;
}

bool awaits_culprit_on_any_node(const Group& group, const NodeReport& own) {
  if (!own.deciding_rank) return false;
  Group whole = whole_group(group, &own);
  whole.run.deciding_task = own.deciding_rank;
  return awaits_culprit(whole);
}

std::optional<Verdict> reach_verdict(const Group& group) {
  const GroupRun& run = group.run;
  const auto is_heard_out = [&](const Peer& peer, bool NodeReport::*has_said) {
    return !is_present(peer) || peer.report.attempt > run.attempt ||
           (peer.report.attempt == run.attempt && peer.report.*has_said);
  };
  const auto all_have_said = [&](bool NodeReport::*has_said) {
    return std::ranges::all_of(group.peers,
                               [&](const Peer& peer) { return is_heard_out(peer, has_said); });
  };
  if (!awaits_verdict(group) || group.peers.empty() || !all_have_said(&NodeReport::is_done))
    return std::nullopt;

  std::vector<std::uint32_t> troubled;
  for (std::uint32_t node = 0; node < group.peers.size(); ++node) {
    if (trouble_on(group, node)) troubled.push_back(node);
  }
  Verdict verdict{run.attempt};
  if (troubled.empty()) {
    if (std::ranges::any_of(group.peers,
                            [](const Peer& peer) { return peer.report.has_testified; })) {
      verdict.cause = {.kind = CauseKind::lost,
                       .message = "a node has gone, and with it the cause"};
    }
    return verdict;
  }
  if (!all_have_said(&NodeReport::has_testified)) return std::nullopt;

  const std::uint32_t first = std::ranges::min(troubled, {}, [&](std::uint32_t node) {
    const Peer& peer = group.peers[node];
    return std::pair{!peer.report.is_decisive && !has_deserted(group, peer),
                     peer.troubled_revision};
  });
  verdict.cause = Inquest{group}.explain(first, verdict.first_failure);
  verdict.restarts = is_worth_a_restart(*verdict.cause) && run.restarts < group.spec.max_restarts &&
                     std::ranges::all_of(group.peers, [](const Peer& peer) {
                       return is_present(peer) && !peer.report.is_final;
                     });
  return verdict;
}

}  // namespace tether::core

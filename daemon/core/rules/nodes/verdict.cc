#include "daemon/core/rules/nodes/verdict.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/ranks.h"
#include "daemon/core/rules/ranking.h"
#include "daemon/core/rules/restart_policy.h"
#include "daemon/core/rules/stack_comparison.h"

namespace tether::core {
namespace {

Cause loss_of_node(const Group& group, std::uint32_t node_rank) {
  const std::string node = fmt::format("node {}", node_rank);
  return {.kind = CauseKind::lost,
          .message = group.peers->at(node_rank).report.has_left
                         ? node + " has left the group"
                         : node + " has died or is cut off: its lease has ended",
          .host = group.roster()->nodes[node_rank].host};
}

// All tasks of all nodes, with the evidence that there is.
Group whole_group(const Group& group, const NodeReport* own) {
  Group whole{.spec = {.keep_going = group.spec.keep_going, .settle = group.spec.settle}};
  whole.add_tasks({.name = group.task_specs[0].name, .replicas = group.roster()->world_size});
  for (std::uint32_t node = 0; node < group.peers->size(); ++node) {
    const NodeReport& report =
        own != nullptr && node == group.roster()->node_rank ? *own : group.peers->at(node).report;
    if (report.attempt != group.run.attempt.number) continue;
    for (const TaskEvidence& evidence : report.evidence) {
      if (evidence.rank < whole.tasks.size()) whole.tasks[evidence.rank] = evidence.task;
    }
  }
  return whole;
}

class CauseFinder {
 public:
  explicit CauseFinder(const Group& group) : group_(group), whole_(whole_group(group, nullptr)) {
    std::vector<StackSummary> summaries;
    for (const Peer& peer : *group.peers) {
      if (peer.report.attempt != group.run.attempt.number) continue;
      const NodeReport& report = peer.report;
      summaries.insert(summaries.end(), report.stacks.begin(), report.stacks.end());
      quiet_.insert(quiet_.end(), report.quiet_ranks.begin(), report.quiet_ranks.end());
      if (interruption_.empty()) interruption_ = report.interruption;
    }
    stacks_ = compare(summaries);
    odd_ = common::split_rank_label(stacks_.odd_task);
  }

  // `first` is the node whose trouble came first.
  Cause explain(std::uint32_t first, std::string& first_failure) {
    const NodeReport& report = group_.peers->at(first).report;
    Cause cause = *trouble_on(group_, first);
    first_failure = cause.kind != CauseKind::interrupt ? cause.task : "";
    bool is_symptom = cause.kind == CauseKind::stall;
    if (const auto rank = report.deciding_rank;
        rank && report.attempt == group_.run.attempt.number && *rank < whole_.tasks.size() &&
        whole_.attempt(*rank).failure) {
      cause = rank_from(*rank);
      const TaskAttempt& blamed = whole_.attempt(rank_named(cause.task).value_or(*rank));
      is_symptom = cause.kind == CauseKind::stall || blamed.symptom.victim != Victim::no;
    } else if (cause.kind == CauseKind::stall || cause.kind == CauseKind::timeout) {
      add_stacks(cause);
    }
    // A scheduler that ends a job signals all its processes at once, tether's among them.
    if (!interruption_.empty() && (is_symptom || asks_again(group_, cause) ||
                                   cause.signal == kSigTerm || cause.exit_code == 128 + kSigTerm)) {
      return {.kind = CauseKind::interrupt, .message = interruption_};
    }
    add_origin(cause);
    return with_lost_nodes(std::move(cause), is_symptom);
  }

 private:
  std::optional<TaskIndex> rank_named(const std::string& task) const {
    const std::optional<TaskSet> found = whole_.find_tasks(task);
    return found ? std::optional{found->first()} : std::nullopt;
  }

  Cause rank_from(TaskIndex deciding) {
    whole_.run.attempt.deciding_task = deciding;
    if (may_wait_for_peer(whole_.attempt(deciding).symptom.victim)) {
      whole_.run.attempt.stuck_task = stuck_among(quiet_, rank_named(odd_.task));
      if (whole_.run.attempt.stuck_task == rank_named(odd_.task))
        whole_.run.attempt.stuck_rank = odd_.rank;
      whole_.run.attempt.stack_evidence = stacks_.evidence;
    }
    return rank_failures(whole_);
  }

  void add_stacks(Cause& cause) const {
    if (cause.rank && !cause.evidence.empty()) return;  // Samples say more than one look does.
    const bool may_move = cause.task.empty() || cause.kind == CauseKind::stall;
    if (may_move && !odd_.task.empty() && odd_.task != cause.task) {
      if (!cause.task.empty()) cause.evidence.push_back(cause.task + std::string{kLateButAlike});
      cause.task = odd_.task;
      cause.rank = rank_named(odd_.task);
    }
    if (odd_.rank && cause.task == odd_.task) cause.rank = odd_.rank;
    cause.evidence.insert(cause.evidence.end(), stacks_.evidence.begin(), stacks_.evidence.end());
  }

  // The culprit's log is on its own node, so the others get its last lines here.
  void add_origin(Cause& cause) const {
    const std::optional<TaskIndex> rank = rank_named(cause.task);
    if (!rank) return;
    const std::vector<Roster::Entry>& nodes = group_.roster()->nodes;
    cause.host =
        std::prev(std::ranges::upper_bound(nodes, *rank, {}, &Roster::Entry::first_rank))->host;
    for (const std::string& line : whole_.attempt(*rank).symptom.last_lines) {
      if (cause.message.find(line) == std::string::npos)
        cause.evidence.push_back(cause.task + " printed: " + line);
    }
  }

  // The others' tasks fail as soon as a node dies, long before its lease ends. If their errors are
  // only symptoms, the lost node is the cause.
  Cause with_lost_nodes(Cause cause, bool is_symptom) const {
    for (std::uint32_t node = 0; node < group_.peers->size(); ++node) {
      if (!left_unfinished(group_, group_.peers->at(node))) continue;
      Cause loss = loss_of_node(group_, node);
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
  common::TaskAndRank odd_;
  std::vector<TaskIndex> quiet_;
  std::string interruption_;
};

}  // namespace

bool left_unfinished(const Group& group, const Peer& peer) {
  return !is_present(peer) &&
         !(peer.report.attempt >= group.run.attempt.number && peer.report.is_done);
}

std::optional<Cause> trouble_on(const Group& group, std::uint32_t node_rank) {
  const Peer& peer = group.peers->at(node_rank);
  if (peer.report.attempt != group.run.attempt.number || !peer.report.cause) {
    return left_unfinished(group, peer) ? std::optional{loss_of_node(group, node_rank)}
                                        : std::nullopt;
  }
  Cause cause = *peer.report.cause;
  const bool is_everyones =
      cause.task.empty() && (cause.kind == CauseKind::stall || cause.kind == CauseKind::timeout);
  if (!is_everyones && cause.host.empty()) cause.host = group.roster()->nodes[node_rank].host;
  return cause;
}

bool awaits_culprit_on_any_node(const Group& group, const NodeReport& own) {
  if (!own.deciding_rank) return false;
  Group whole = whole_group(group, &own);
  whole.run.attempt.deciding_task = own.deciding_rank;
  return awaits_culprit(whole);
}

bool awaits_culprit_of(const Group& group, std::uint32_t rank) {
  Group whole = whole_group(group, nullptr);
  whole.run.attempt.deciding_task = rank;
  return rank >= whole.tasks.size() || awaits_culprit(whole);
}

bool awaits_verdict(const Group& group) {
  const GroupAttempt& attempt = group.run.attempt;
  return group.roster() && !attempt.nodes->verdict && !attempt.stop_deadline.kill_by;
}

bool awaits_cleanups(const Group& group) {
  const GroupAttempt& attempt = group.run.attempt;
  const std::optional<Verdict>& verdict = attempt.nodes->verdict;
  return verdict && verdict->awaits_cleanups && !verdict->restarts && !attempt.nodes->is_alone &&
         !attempt.stop_deadline.kill_by;
}

std::optional<Verdict> reach_verdict(const Group& group) {
  const GroupRun& run = group.run;
  const bool all_are_present = std::ranges::all_of(*group.peers, is_present);
  const auto has_said_or_gone = [&](const Peer& peer, bool NodeReport::*has_said) {
    // The key with the roster may have gone with the node that wrote it. No task starts before all
    // have joined, so one that has not has nothing to say.
    if (peer.is_joining && !all_are_present) return true;
    return !is_present(peer) || peer.report.attempt > run.attempt.number ||
           (peer.report.attempt == run.attempt.number && peer.report.*has_said);
  };
  const auto all_have_said = [&](bool NodeReport::*has_said) {
    return std::ranges::all_of(*group.peers,
                               [&](const Peer& peer) { return has_said_or_gone(peer, has_said); });
  };
  if (!awaits_verdict(group) || group.peers->empty() || !all_have_said(&NodeReport::is_done))
    return std::nullopt;

  std::vector<std::uint32_t> troubled;
  for (std::uint32_t node = 0; node < group.peers->size(); ++node) {
    if (trouble_on(group, node)) troubled.push_back(node);
  }
  Verdict verdict{run.attempt.number};
  verdict.awaits_cleanups =
      std::ranges::any_of(*group.peers, [](const Peer& peer) { return peer.report.has_cleanups; });
  if (troubled.empty()) {
    if (std::ranges::any_of(*group.peers,
                            [](const Peer& peer) { return peer.report.has_all_evidence; })) {
      verdict.cause = {.kind = CauseKind::lost,
                       .message = "a node has gone, and with it the cause"};
    }
    return verdict;
  }
  if (!all_have_said(&NodeReport::has_all_evidence)) return std::nullopt;

  const std::uint32_t first = std::ranges::min(troubled, {}, [&](std::uint32_t node) {
    const Peer& peer = group.peers->at(node);
    return std::pair{!peer.report.is_decisive && !left_unfinished(group, peer),
                     peer.troubled_revision};
  });
  verdict.cause = CauseFinder{group}.explain(first, verdict.first_failure);
  verdict.restarts =
      may_restart(group, *verdict.cause) &&
      (all_are_present || (group.spec.max_restarts > 0 && group.roster()->may_change())) &&
      std::ranges::none_of(
          *group.peers, [](const Peer& peer) { return peer.report.is_final && !peer.is_joining; });
  return verdict;
}

}  // namespace tether::core

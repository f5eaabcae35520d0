#include "daemon/core/rules/nodes/meeting.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/units.h"
#include "daemon/core/rules/nodes/roster.h"

namespace tether::core {
namespace {

// The convener of each node that a verdict has put on a roster.
std::map<NodeId, NodeId> conveners_in(const JobKeys& keys) {
  std::map<NodeId, NodeId> conveners;
  for (const auto& [name, decision] : keys.verdicts) {
    if (!decision.verdict.next) continue;
    for (const Roster::Entry& entry : decision.verdict.next->nodes)
      conveners.emplace(entry.id, decision.convener);
  }
  return conveners;
}

// The runs that have a node like this one, by their conveners.
std::set<NodeId> runs_for(const JobKeys& keys, const Node& own, bool counts_those_that_left) {
  std::set<NodeId> runs;
  if (!own.may_be_spare) return runs;
  const std::map<NodeId, NodeId> conveners = conveners_in(keys);
  for (const auto& [id, arrival] : keys.nodes) {
    const Node& node = arrival.node;
    const NodeId convener = conveners.contains(id) ? conveners.at(id) : node.convener;
    if (convener != NodeId{} && (counts_those_that_left || !node.report.has_left) &&
        mismatch(own, node).empty()) {
      runs.insert(convener);
    }
  }
  return runs;
}

std::string node_count_of(const Node& node) {
  return node.fewest_nodes < node.nodes ? fmt::format("{}:{}", node.fewest_nodes, node.nodes)
                                        : std::to_string(node.nodes);
}

std::string conflict(const Node& a, const Node& b) {
  if (a.node_rank && a.node_rank == b.node_rank && mismatch(a, b).empty()) {
    return fmt::format("both {} and {} have node rank {}", a.host, b.host, *a.node_rank);
  }
  return mismatch(a, b);
}

// Nothing if two of the nodes have one rank, which they are about to report.
std::optional<Roster> first_roster(const JobKeys& keys, NodeId self, std::vector<NodeId> nodes,
                                   std::uint32_t most) {
  const auto rank_of = [&](NodeId id) { return keys.nodes.at(id).node.node_rank; };
  std::set<std::uint32_t> ranks;
  for (const NodeId id : nodes) {
    if (rank_of(id) && !ranks.insert(*rank_of(id)).second) return std::nullopt;
  }
  if (nodes.size() > most) {
    // The roster's key is under this node's lease, so the node must be on it.
    std::ranges::stable_sort(nodes, {}, [&](NodeId id) {
      return std::pair{id != self, !rank_of(id)};
    });
    nodes.resize(most);
  }
  return draw_up(keys, self, std::vector<NodeId>(most), nodes);
}

bool may_start_short(const Node& own, std::size_t waiting, bool is_newest, Patience patience) {
  return own.fewest_nodes < own.nodes && waiting >= own.fewest_nodes &&
         (patience == Patience::ends || (patience == Patience::ends_if_newest && is_newest));
}

}  // namespace

std::int64_t JobKeys::latest_verdict() const {
  std::int64_t latest = 0;
  for (const auto& [name, decision] : verdicts) latest = std::max(latest, decision.revision);
  return latest;
}

std::vector<NodeId> waiting_in(const JobKeys& keys) {
  const std::map<NodeId, NodeId> conveners = conveners_in(keys);
  std::map<std::int64_t, NodeId> by_revision;
  for (const auto& [id, arrival] : keys.nodes) {
    const Node& node = arrival.node;
    if (node.convener == NodeId{} && node.error.empty() && !node.report.has_left &&
        !conveners.contains(id)) {
      by_revision.emplace(arrival.revision, id);
    }
  }
  std::vector<NodeId> waiting;
  waiting.reserve(by_revision.size());
  for (const auto& [revision, id] : by_revision) waiting.push_back(id);
  return waiting;
}

std::string mismatch(const Node& a, const Node& b) {
  if (a.version != b.version || b.fewest_nodes == 0) {
    return fmt::format("all nodes must run one version of tether, but {} has {} and {} has {}",
                       a.host, a.version, b.host,
                       a.version != b.version ? b.version : "an earlier build");
  }
  if (a.nodes != b.nodes || a.fewest_nodes != b.fewest_nodes) {
    return fmt::format("the node counts differ: {} expects {} and {} expects {}", a.host,
                       node_count_of(a), b.host, node_count_of(b));
  }
  return "";
}

const Decision* call_for(const JobKeys& keys, NodeId self) {
  const Decision* call = nullptr;
  for (const auto& [name, decision] : keys.verdicts) {
    const std::optional<Roster>& roster = decision.verdict.next;
    if (roster && std::ranges::count(roster->nodes, self, &Roster::Entry::id) > 0) call = &decision;
  }
  return call;
}

bool is_under_way(const JobKeys& keys, const Node& own) {
  std::set<NodeId> runs = runs_for(keys, own, false);
  for (const auto& [name, decision] : keys.verdicts) {
    if (!decision.verdict.restarts) runs.erase(decision.convener);
  }
  return !runs.empty();
}

const Decision* end_of_run(const JobKeys& keys, NodeId self, const Node& own) {
  const auto me = keys.nodes.find(self);
  if (me == keys.nodes.end()) return nullptr;
  for (const auto& [name, decision] : keys.verdicts) {
    if (!decision.verdict.restarts && decision.revision > me->second.revision &&
        runs_for(keys, own, true).contains(decision.convener)) {
      return &decision;
    }
  }
  return nullptr;
}

std::int64_t roll_call_for(const JobKeys& keys, NodeId self) {
  std::int64_t latest = 0;
  for (const auto& [id, announcement] : keys.announcements)
    latest = std::max(latest, announcement.roll_call);
  return latest > keys.nodes.at(self).revision ? latest : 0;
}

std::string shared_error(const JobKeys& keys, NodeId self, const Node& own) {
  const std::int64_t arrived_at = keys.nodes.at(self).revision;
  for (const auto& [id, announcement] : keys.announcements) {
    if (!announcement.error.empty() && announcement.seen >= arrived_at) return announcement.error;
  }
  // A daemon of the first release makes no announcements.
  for (const auto& [id, other] : keys.nodes) {
    if (other.node.fewest_nodes != 0) continue;
    if (std::ranges::count(other.node.called, self) > 0) return mismatch(own, other.node);
    if (!other.node.error.empty() && other.node.seen >= arrived_at) return other.node.error;
  }
  return "";
}

bool must_call_roll(const JobKeys& keys, NodeId self, const Node& own, Patience patience) {
  const std::vector<NodeId> waiting = waiting_in(keys);
  const bool is_newest = !waiting.empty() && waiting.back() == self;
  return (is_newest && waiting.size() >= own.nodes) ||
         may_start_short(own, waiting.size(), is_newest, patience) ||
         std::ranges::any_of(waiting, [&](NodeId id) {
           return id != self && !conflict(own, keys.nodes.at(id).node).empty();
         });
}

std::optional<Roster> gather(const JobKeys& keys, NodeId self, Node& own, Patience patience) {
  std::vector<NodeId> waiting = waiting_in(keys);
  if (waiting.empty()) return std::nullopt;
  const std::int64_t arrived_at = keys.nodes.at(self).revision;
  const std::int64_t newest = keys.nodes.at(waiting.back()).revision;
  const auto is_alive = [&](NodeId id) {
    const Arrival& other = keys.nodes.at(id);
    return other.revision >= arrived_at || other.node.seen >= arrived_at;
  };
  bool has_conflict = false;
  for (const NodeId id : waiting) {
    std::string problem = id != self ? conflict(own, keys.nodes.at(id).node) : "";
    has_conflict = has_conflict || !problem.empty();
    if (problem.empty() || !is_alive(id)) continue;
    own.seen = newest;
    own.error = std::move(problem);
    return std::nullopt;
  }

  const bool is_newest = newest == arrived_at;
  if (!has_conflict && may_start_short(own, waiting.size(), is_newest, patience)) {
    return first_roster(keys, self, std::move(waiting), own.nodes);
  }
  std::erase_if(waiting, std::not_fn(is_alive));
  if (!is_newest || waiting.size() < own.nodes) return std::nullopt;
  if (waiting.size() == own.nodes || own.may_be_spare) {
    return first_roster(keys, self, std::move(waiting), own.nodes);
  }
  own.seen = newest;
  own.error = fmt::format(
      "{} nodes have arrived, and only {} are expected; does another run use this job's name?",
      waiting.size(), own.nodes);
  return std::nullopt;
}

void give_up(const JobKeys& keys, Duration waited, Node& own) {
  constexpr std::size_t kMostHostsNamed = 8;
  const std::vector<NodeId> waiting = waiting_in(keys);
  std::set<std::optional<std::uint32_t>> ranks;
  std::string hosts;
  for (std::size_t i = 0; i < waiting.size(); ++i) {
    const Arrival& arrival = keys.nodes.at(waiting[i]);
    ranks.insert(arrival.node.node_rank);
    own.seen = arrival.revision;
    if (i <= kMostHostsNamed)
      hosts += (i > 0 ? ", " : "") + (i < kMostHostsNamed ? arrival.node.host : "…");
  }
  own.error = fmt::format("{} of {}{} nodes arrived within {} ({})", waiting.size(),
                          own.fewest_nodes < own.nodes ? "at least " : "", own.fewest_nodes,
                          common::format_duration(waited), hosts);
  if (waiting.size() >= own.fewest_nodes) own.error += ", and not all of them answer";
  if (ranks.contains(std::nullopt)) return;
  for (std::uint32_t rank = 0, named = 0; rank < own.nodes && named < kMostHostsNamed; ++rank) {
    if (!ranks.contains(rank))
      own.error += fmt::format("{}{}", named++ > 0 ? ", " : "; missing: node rank ", rank);
  }
}

}  // namespace tether::core

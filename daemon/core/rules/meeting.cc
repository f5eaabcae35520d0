#include "daemon/core/rules/meeting.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/units.h"

namespace tether::core {
namespace {

using Candidates = std::vector<const Arrivals::value_type*>;

// Those that wait for a roster, in the order of their arrival.
Candidates candidates_in(const Arrivals& arrivals) {
  std::set<NodeId> called;
  for (const auto& [id, arrival] : arrivals)
    called.insert(arrival.node.called.begin(), arrival.node.called.end());
  Candidates found;
  for (const auto& entry : arrivals) {
    const Node& node = entry.second.node;
    if (node.convener == NodeId{} && node.error.empty() && !node.report.has_left &&
        !called.contains(entry.first)) {
      found.push_back(&entry);
    }
  }
  std::ranges::sort(found, {}, [](const auto* entry) { return entry->second.revision; });
  return found;
}

std::string conflict(const Node& a, const Node& b) {
  if (a.version != b.version) {
    return fmt::format("all nodes must run one version of tether, but {} has {} and {} has {}",
                       a.host, a.version, b.host, b.version);
  }
  if (a.nodes != b.nodes) {
    return fmt::format("the node counts differ: {} expects {} and {} expects {}", a.host, a.nodes,
                       b.host, b.nodes);
  }
  if (a.node_rank && a.node_rank == b.node_rank) {
    return fmt::format("both {} and {} have node rank {}", a.host, b.host, *a.node_rank);
  }
  return "";
}

// Those that asked for no rank get the free ones. Empty if the ranks clash, which the nodes
// concerned are about to report.
std::vector<NodeId> by_node_rank(const Candidates& nodes) {
  std::vector<NodeId> ranked(nodes.size());
  for (const auto* entry : nodes) {
    const std::optional<std::uint32_t> rank = entry->second.node.node_rank;
    if (rank && (*rank >= ranked.size() || std::exchange(ranked[*rank], entry->first) != NodeId{}))
      return {};
  }
  auto free = ranked.begin();
  for (const auto* entry : nodes) {
    if (!entry->second.node.node_rank)
      *(free = std::find(free, ranked.end(), NodeId{})) = entry->first;
  }
  return ranked;
}

bool is_loopback(const std::string& address) {
  return address.starts_with("127.") || address == "::1";
}

std::optional<Roster> roster_of(const Arrivals& arrivals, NodeId convener, NodeId self) {
  Roster roster{.convener = convener};
  bool share_a_machine = true;
  for (const NodeId id : arrivals.at(convener).node.called) {
    const auto found = arrivals.find(id);
    if (found == arrivals.end()) return std::nullopt;
    const Node& node = found->second.node;
    if (id == self) roster.node_rank = roster.nodes.size();
    roster.nodes.push_back({id, node.host, roster.world_size});
    roster.world_size += node.replicas;
    share_a_machine = share_a_machine && is_loopback(node.address);
  }
  // A master that has etcd beside it knows no address at which the others could reach it.
  const Node& master = arrivals.at(roster.nodes[0].id).node;
  const bool is_useless =
      master.address.empty() || (is_loopback(master.address) && !share_a_machine);
  roster.master_address = is_useless ? master.host : master.address;
  return roster;
}

}  // namespace

std::optional<Roster> gather(const Arrivals& arrivals, NodeId self, Node& own) {
  const auto me = arrivals.find(self);
  if (me == arrivals.end() || !own.error.empty() || own.report.has_left) return std::nullopt;
  const std::int64_t arrived_at = me->second.revision;
  for (const auto& [id, other] : arrivals) {
    if (std::ranges::count(other.node.called, self) > 0) {
      own.called = me->second.node.called;
      std::optional<Roster> roster = roster_of(arrivals, id, self);
      if (!roster) own.error = "a node was lost just as all had arrived";
      return roster;
    }
    if (!other.node.error.empty() && other.node.seen >= arrived_at) own.error = other.node.error;
  }
  Candidates waiting = candidates_in(arrivals);
  if (!own.error.empty() || !own.called.empty() || waiting.empty()) return std::nullopt;

  const std::int64_t newest = waiting.back()->second.revision;
  if (waiting.size() >= own.nodes) own.seen = newest;
  const auto is_alive = [&](const Arrivals::value_type* entry) {
    return entry->second.revision >= arrived_at || entry->second.node.seen >= arrived_at;
  };
  for (const auto* entry : waiting) {
    std::string problem = entry->first != self ? conflict(own, entry->second.node) : "";
    if (problem.empty()) continue;
    own.seen = newest;
    if (!is_alive(entry)) continue;
    own.error = std::move(problem);
    return std::nullopt;
  }

  if (newest != arrived_at) return std::nullopt;
  std::erase_if(waiting, std::not_fn(is_alive));
  if (waiting.size() == own.nodes) own.called = by_node_rank(waiting);
  if (waiting.size() > own.nodes) {
    own.error = fmt::format(
        "{} nodes have arrived, and only {} are expected; does another run use this job's name?",
        waiting.size(), own.nodes);
  }
  return std::nullopt;
}

void give_up(const Arrivals& arrivals, Duration waited, Node& own) {
  constexpr std::size_t kMostHostsNamed = 8;
  const Candidates waiting = candidates_in(arrivals);
  std::set<std::optional<std::uint32_t>> ranks;
  std::string hosts;
  for (std::size_t i = 0; i < waiting.size(); ++i) {
    ranks.insert(waiting[i]->second.node.node_rank);
    own.seen = waiting[i]->second.revision;
    if (i <= kMostHostsNamed)
      hosts += (i > 0 ? ", " : "") + (i < kMostHostsNamed ? waiting[i]->second.node.host : "…");
  }
  own.error = fmt::format("{} of {} nodes arrived within {} ({})", waiting.size(), own.nodes,
                          common::format_duration(waited), hosts);
  if (waiting.size() >= own.nodes) own.error += ", and not all of them answer";
  if (ranks.contains(std::nullopt)) return;
  for (std::uint32_t rank = 0, named = 0; rank < own.nodes && named < kMostHostsNamed; ++rank) {
    if (!ranks.contains(rank))
      own.error += fmt::format("{}{}", named++ > 0 ? ", " : "; missing: node rank ", rank);
  }
}

}  // namespace tether::core

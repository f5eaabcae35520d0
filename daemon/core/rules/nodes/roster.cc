#include "daemon/core/rules/nodes/roster.h"

#include <algorithm>

#include "daemon/core/rules/nodes/verdict.h"

namespace tether::core {
namespace {

bool is_loopback(const std::string& address) {
  return address.starts_with("127.") || address == "::1";
}

void take_places(const JobKeys& keys, const std::vector<NodeId>& newcomers,
                 std::vector<NodeId>& places) {
  std::vector<NodeId> unplaced;
  for (const NodeId id : newcomers) {
    const std::optional<std::uint32_t> rank = keys.nodes.at(id).node.node_rank;
    if (rank && *rank < places.size() && places[*rank] == NodeId{}) {
      places[*rank] = id;
    } else {
      unplaced.push_back(id);
    }
  }
  auto next = unplaced.begin();
  for (NodeId& place : places) {
    if (place == NodeId{} && next != unplaced.end()) place = *next++;
  }
}

}  // namespace

Roster draw_up(const JobKeys& keys, NodeId convener, std::vector<NodeId> places,
               const std::vector<NodeId>& newcomers) {
  take_places(keys, newcomers, places);
  std::erase(places, NodeId{});
  Roster roster{.convener = convener};
  bool share_a_machine = true;
  for (const NodeId id : places) {
    const Node& node = keys.nodes.at(id).node;
    roster.nodes.push_back({id, node.host, roster.world_size, node.grace});
    roster.world_size += node.replicas;
    share_a_machine = share_a_machine && is_loopback(node.address);
  }
  // A master that has etcd beside it knows no address at which the others could reach it.
  const Node& master = keys.nodes.at(places[0]).node;
  const bool is_useless =
      master.address.empty() || (is_loopback(master.address) && !share_a_machine);
  roster.master_address = is_useless ? master.host : master.address;
  return roster;
}

std::optional<Roster> redraw(const JobKeys& keys, const Roster& last,
                             const std::vector<Peer>& peers, const Node& own,
                             std::vector<std::string> faulty_hosts) {
  const auto is_sound = [&](const std::string& host) {
    return std::ranges::count(faulty_hosts, host) == 0;
  };
  std::vector<NodeId> places(std::max<std::size_t>(own.nodes, last.nodes.size()));
  bool any_remains = false;
  for (std::size_t rank = 0; rank < last.nodes.size(); ++rank) {
    if (!is_present(peers[rank]) || !is_sound(last.nodes[rank].host)) continue;
    places[rank] = last.nodes[rank].id;
    any_remains = true;
  }
  if (!any_remains) return std::nullopt;
  std::vector<NodeId> spares = waiting_in(keys);
  std::erase_if(spares, [&](NodeId id) {
    const Node& node = keys.nodes.at(id).node;
    return !node.may_be_spare || !mismatch(own, node).empty() || !is_sound(node.host) ||
           as_seen_by(last, id);
  });
  Roster roster = draw_up(keys, last.convener, std::move(places), spares);
  roster.faulty_hosts = std::move(faulty_hosts);
  return roster;
}

std::optional<Roster> as_seen_by(Roster roster, NodeId self) {
  const auto entry = std::ranges::find(roster.nodes, self, &Roster::Entry::id);
  if (entry == roster.nodes.end()) return std::nullopt;
  roster.node_rank = entry - roster.nodes.begin();
  return roster;
}

}  // namespace tether::core

#pragma once

#include <set>

#include "daemon/cluster/gathering.h"
#include "daemon/cluster/presence.h"
#include "daemon/core/events.h"
#include "daemon/core/group.h"

namespace tether::cluster {

// Joins one group to its other nodes: publishes its reports, and turns theirs into events.
class Session {
 public:
  // `step` is never called from inside a method. `on_written` says that is_written() may hold now.
  Session(runtime::Loop& loop, const core::Group& group, std::function<void(core::Event)> step,
          runtime::Action on_written);

  // To be called when the group has changed. Its port is told only once it is stored, since a new
  // daemon would otherwise choose another.
  void update(const core::Group& group, int stored_port);
  // Whether the other nodes know all that they need to, or cannot be told.
  bool is_written() const { return is_needless_ || !error_.empty() || presence_.is_written(); }

 private:
  Presence::Callbacks callbacks(runtime::Action on_written);
  void on_changes(const std::vector<Change>& changes, std::int64_t listed_at);
  void note_node(core::NodeId id, const Change& change);
  void meet();
  void take_seat(const core::Roster& roster);
  void on_late();
  void on_cut_off(const std::string& message);
  void publish();

  const core::GroupId group_;
  const core::NodeId id_;
  const core::Rendezvous rendezvous_;
  const std::function<void(core::Event)> step_;
  const std::string folder_;

  core::Node own_;
  bool may_publish_ = false;
  bool is_needless_ = false;
  std::uint32_t proposed_for_ = 0;
  std::string error_;  // From etcd, unless it has answered since.

  Arrivals arrivals_;  // Until it has a seat.
  std::map<core::NodeId, std::uint32_t> node_ranks_;
  std::vector<core::Peer> peers_;
  std::set<std::uint32_t> changed_;

  runtime::Timer patience_;  // For the other nodes and, once they have come, for the lease.
  Presence presence_;
};

}  // namespace tether::cluster

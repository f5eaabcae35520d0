// Nodes runs this machine's share of a group that spans several: it meets the other nodes, starts
// and stops with them, and agrees with them on the cause. It owns each such group's roster, what
// the other nodes have published, and what this one publishes. docs/clusters.md explains the steps.
#pragma once

#include <map>
#include <set>
#include <string>

#include "daemon/core/lifecycle/lifecycle.h"
#include "daemon/core/rules/meeting.h"

namespace tether::core {

class Nodes {
 public:
  Nodes(Context& context, const Groups& groups, Lifecycle& lifecycle, Watchdog& watchdog)
      : context_(context), groups_(groups), lifecycle_(lifecycle), watchdog_(watchdog) {}

  void on_news(EtcdNews news);
  void on_port_stored(const PortStored& stored);
  // The other nodes have not come in time or, once they have, the lease has not been renewed.
  void on_meeting_overdue(const Group& group);

  // Starts, stalls and stops the group as the other nodes' reports demand.
  void follow_peers(const Group& group);
  // The group may have something new to tell the others, or may have left the core.
  void note_change(GroupId id) { changed_.insert(id); }
  // At the end of a step, so that the others never see a state that is only half changed.
  void publish_changes();

 private:
  // This node's part in one job in etcd, from the group's start until it has its outcome.
  struct Session {
    Node own;                 // What it publishes.
    bool has_listed = false;  // It has read the job's keys. It publishes nothing before that.
    std::string etcd_error;   // The last one, unless etcd has answered since.
    Arrivals arrivals;        // Until it is on a roster.
    std::map<NodeId, std::uint32_t> node_ranks;  // From then on.
    // By convener and attempt. A new daemon may read a verdict before it has found its roster
    // again, or has got as far as that attempt.
    std::map<std::pair<NodeId, std::uint32_t>, Verdict> verdicts;
    int port = 0;  // The latest that it could be the master on.
    int stored_port = 0;
    std::uint32_t proposed_for = 0;  // The last attempt for which it has proposed a verdict.
  };

  // session.cc: the meeting, and the exchange of keys.
  void open(const Group& group);
  void publish(const Group& group, Session& session);
  void on_keys(const Group& group, Session& session, EtcdNews::Keys keys);
  void note_key(const Group& group, Session& session, EtcdNews::NodeKey key);
  void meet(const Group& group, Session& session);
  void join_roster(const Group& group, Session& session);
  void adopt_if_decided(const Group& group);
  void set_deadline(const Group& group, Time at);
  void cut_off(const Group& group, const std::string& reason);

  // nodes.cc: what the others' reports mean for the group.
  void note_success(const Group& group, std::uint32_t node_rank);
  void note_trouble(const Group& group, Time at);
  void stop_for_peer(const Group& group, Cause cause, const Peer& peer);
  void start_if_all_are_ready(const Group& group);
  void stall_if_all_are_silent(const Group& group);
  void adopt(const Group& group, const Verdict& verdict);
  void end_alone(const Group& group, const Cause& cause);

  Context& context_;
  const Groups& groups_;
  Lifecycle& lifecycle_;
  Watchdog& watchdog_;
  std::map<GroupId, Session> sessions_;
  std::set<GroupId> changed_;
};

}  // namespace tether::core

// Nodes runs this machine's share of a group that spans several: it meets the other nodes, starts
// and stops with them, and agrees with them on the cause. It owns each such group's roster, what
// the other nodes have published, and what this one publishes. docs/clusters.md explains the steps.
#pragma once

#include <map>
#include <set>
#include <string>

#include "daemon/core/lifecycle/lifecycle.h"
#include "daemon/core/rules/nodes/meeting.h"

namespace tether::core {

class Nodes {
 public:
  Nodes(Context& context, const Groups& groups, Lifecycle& lifecycle, Watchdog& watchdog)
      : context_(context), groups_(groups), lifecycle_(lifecycle), watchdog_(watchdog) {}

  void on_news(EtcdNews news);
  void on_port_stored(const PortStored& stored);
  // The other nodes have not come in time or, once they have, the lease has not been renewed.
  void on_meeting_overdue(const Group& group);
  // A keeper has killed its task, as KillUnlessRenewed told it to.
  void on_tasks_not_renewed(const Group& group, const AttemptKey& key);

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
    JobKeys keys;
    std::map<NodeId, std::uint32_t> node_ranks;  // Once it is on a roster.
    std::optional<Time> renewed_at;              // Of its lease.
    int port = 0;                                // The latest that it could be the master on.
    int stored_port = 0;
    std::uint32_t proposed_for = 0;    // The last attempt for which it has proposed a verdict.
    std::optional<Time> cleanups_due;  // It waits for the other nodes' clean-ups until then.

    Announcement announcement;  // Less its summary, which is in the group.
    bool has_announced = false;
    bool wants_all_keys = false;  // It has asked to watch them,
    bool hears_all = false;       // and does.

    // Until it is on a roster.
    Time meeting_ends_at;
    Time next_look;               // At all keys. It watches only the public ones, unless it
    bool needs_all_keys = false;  // calls the roll, or gives up.
    Time last_call;               // From then on, it would start with fewer nodes than the most.
    bool is_overdue = false;
    bool is_spare = false;
    std::optional<std::int64_t> convened_after;  // The latest verdict when it proposed a roster.
  };

  // session.cc: the exchange of keys, and the lease.
  void open(const Group& group);
  void publish(const Group& group, Session& session);
  void on_keys(const Group& group, Session& session, EtcdNews::Keys keys);
  void on_renewed(const Group& group, Session& session, Time at);
  void note_peer(const Group& group, const Session& session, NodeId id, std::int64_t revision);
  void review_peer(const Group& group, std::uint32_t node_rank);
  void join_roster(const Group& group, Session& session);
  void list_peers(const Group& group, Session& session);
  void set_deadline(const Group& group, Time at);
  void on_lease_ended(const Group& group);
  void on_verdict_missed(const Group& group);
  void cut_off(const Group& group, const std::string& reason);

  // joining.cc: how this node gets a place on a roster.
  void begin_meeting(const Group& group, Session& session);
  void meet(const Group& group, Session& session);
  void look_again_if_due(const Group& group, Session& session);
  bool convene(const Group& group, Session& session, Patience patience);
  void wait_as_spare(const Group& group, Session& session);
  void extend_spare(const Group& group, const Session& session, Time heard_at);
  void answer(const Group& group, Session& session, const Decision& call);
  void announce_place(const Group& group);
  void end_meeting(const Group& group, Session& session);
  void fail_meeting(const Group& group, const std::string& reason);

  // leading.cc: who watches all keys, and what the others are told.
  static std::optional<std::uint32_t> other_leader(const Group& group, const Session& session);
  void choose_role(const Group& group, Session& session);
  static std::optional<Announcement> announcement_of(const Group& group, Session& session);
  void update_summary(const Group& group, const Session& session);

  // regrouping.cc: the verdict, and who runs the next attempt.
  void propose_if_due(const Group& group, Session& session);
  bool plan_restart(const Group& group, const Session& session, Verdict& verdict);
  void await_restart(const Group& group, const Session& session);
  void adopt_if_decided(const Group& group, const Session& session);
  void leave(const Group& group, const Verdict& verdict);
  void take_next_roster(const Group& group, Session* session);
  void renew_tasks(const Group& group, const Session& session);

  // cleaning_up.cc: which clean-ups have failed.
  void share_cleanups(const Group& group, Session& session);
  void adopt_cleanups(const Group& group, Verdict verdict);

  // nodes.cc: what the others' reports mean for the group.
  void note_success(const Group& group, std::uint32_t node_rank);
  void note_trouble(const Group& group, Time at);
  void stop_for_peer(const Group& group, Cause cause, const Peer& peer);
  void start_if_all_are_ready(const Group& group, const Session& session);
  void stall_if_all_are_silent(const Group& group);
  void adopt(const Group& group, Verdict verdict);
  void end_alone(const Group& group, const Cause& cause);

  Context& context_;
  const Groups& groups_;
  Lifecycle& lifecycle_;
  Watchdog& watchdog_;
  std::map<GroupId, Session> sessions_;
  std::set<GroupId> changed_;
};

}  // namespace tether::core

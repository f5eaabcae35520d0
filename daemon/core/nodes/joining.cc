// How this node gets a place on a roster: at the meeting, or later as a spare.

#include <fmt/format.h>

#include <algorithm>

#include "daemon/core/nodes/nodes.h"
#include "daemon/core/rules/nodes/roster.h"

namespace tether::core {
namespace {

// A new daemon that finds the time for the meeting used up waits this long to hear from etcd. The
// others may have come meanwhile, and if not it can say which are missing.
constexpr Duration kLastLook = std::chrono::seconds{1};

// How long a node whose time is up waits for a list of the keys, or for its own roster.
constexpr Duration kLastAnswer = std::chrono::seconds{10};

bool is_faulty(const JobKeys& keys, const std::string& host) {
  // A run that has ended rules nothing out for the next.
  std::map<NodeId, bool> by_run;
  for (const auto& [name, decision] : keys.verdicts) {
    const std::optional<Roster>& next = decision.verdict.next;
    by_run[decision.convener] = next && std::ranges::count(next->faulty_hosts, host) > 0;
  }
  return std::ranges::any_of(by_run, [](const auto& run) { return run.second; });
}

}  // namespace

void Nodes::begin_meeting(const Group& group, Session& session) {
  const Duration timeout = group.spec.rendezvous->timeout;
  // The time counts from the group's start, however many daemons there have been since.
  const Duration left = timeout - (context_.wall() - *group.run.started_at);
  session.meeting_ends_at = context_.time() + std::min(std::max(left, kLastLook), timeout);
  set_deadline(group, session.meeting_ends_at);
  session.last_call = session.next_look = context_.time() + group.spec.rendezvous->lease;
}

void Nodes::meet(const Group& group, Session& session) {
  const NodeId self = group.run.node->id;
  const JobKeys& keys = session.keys;
  if (!group.is_going()) return;
  const bool has_arrived = keys.nodes.contains(self);
  if (const Decision* call = has_arrived ? call_for(keys, self) : nullptr) {
    return answer(group, session, *call);
  }
  look_again_if_due(group, session);
  if (!has_arrived) return;
  if (const Decision* end = end_of_run(keys, self, session.own)) {
    context_.notice(group, "the group has ended without this spare node");
    return adopt(group, {1, end->verdict.cause, end->verdict.first_failure});
  }
  session.own.seen = std::max(session.own.seen, roll_call_for(keys, self));
  if (is_under_way(keys, session.own)) return wait_as_spare(group, session);
  session.is_spare = false;
  session.own.error = shared_error(keys, self, session.own);
  if (!session.own.error.empty()) return fail_meeting(group, session.own.error);

  const Patience patience = session.is_overdue                     ? Patience::ends
                            : context_.time() >= session.last_call ? Patience::ends_if_newest
                                                                   : Patience::waits;
  // Once it has proposed a roster, those on it may rely on it to lead.
  const bool has_convened = session.convened_after == keys.latest_verdict();
  const bool calls_roll = has_convened || must_call_roll(keys, self, session.own, patience);
  session.needs_all_keys = calls_roll || session.is_overdue;
  session.announcement.leads = calls_roll && session.hears_all;
  if (!session.hears_all) return;
  if (calls_roll) session.announcement.roll_call = keys.nodes.at(self).revision;
  if (calls_roll && convene(group, session, patience)) return;
  if (session.is_overdue && session.own.error.empty()) {
    give_up(keys, group.spec.rendezvous->timeout, session.own);
  }
  if (session.own.error.empty()) return;
  session.announcement.error = session.own.error;
  session.announcement.seen = session.own.seen;
  fail_meeting(group, session.own.error);
}

// The newest node may have died before it called the roll, or a run may have begun or gone.
void Nodes::look_again_if_due(const Group& group, Session& session) {
  const Time now = context_.time();
  if (now >= session.next_look) {
    session.next_look = now + group.spec.rendezvous->lease;
    const bool knows_enough =
        session.wants_all_keys ||
        (session.is_spare && std::ranges::any_of(session.keys.announcements, [](const auto& entry) {
           return entry.second.leads;
         }));
    if (!knows_enough) {
      context_.emit(EtcdRequest{group.id(), EtcdRequest::Listen{Hearing::all_keys_once}});
    }
  }
  context_.set_timer(
      {group.id(), TimerKind::more_nodes},
      now < session.last_call ? std::min(session.last_call, session.next_look) : session.next_look);
}

// Proposes a roster if the nodes are there, and says whether they are.
bool Nodes::convene(const Group& group, Session& session, Patience patience) {
  const NodeId self = group.run.node->id;
  std::optional<Roster> roster = gather(session.keys, self, session.own, patience);
  if (!roster) return false;
  const std::int64_t latest = session.keys.latest_verdict();
  if (std::exchange(session.convened_after, latest) != latest) {
    context_.emit(EtcdRequest{
        group.id(),
        EtcdRequest::Propose{self, {.restarts = true, .next = std::move(roster)}, latest}});
  }
  return true;
}

void Nodes::wait_as_spare(const Group& group, Session& session) {
  if (is_faulty(session.keys, session.own.host)) {
    return fail_meeting(group, fmt::format("the hardware of {} has failed in this job, so it is "
                                           "not taken again",
                                           session.own.host));
  }
  session.needs_all_keys = session.announcement.leads = session.is_overdue = false;
  if (std::exchange(session.is_spare, true)) return;
  context_.notice(group, "the group runs already, so this node waits as a spare");
  extend_spare(group, session, context_.time());
}

// A spare waits for as long as the group runs and etcd answers.
void Nodes::extend_spare(const Group& group, const Session& session, Time heard_at) {
  set_deadline(group, std::max(session.meeting_ends_at, heard_at + group.spec.rendezvous->lease));
}

void Nodes::answer(const Group& group, Session& session, const Decision& call) {
  const NodeId self = group.run.node->id;
  context_.set_timer({group.id(), TimerKind::more_nodes}, std::nullopt);
  group.run.node.edit().roster = as_seen_by(*call.verdict.next, self);
  context_.save(group);
  join_roster(group, session);
  announce_place(group);
  // The others have seen its key go.
  if (session.keys.nodes.at(self).revision > call.revision) return on_lease_ended(group);
  if (call.verdict.attempt == 0) return;
  // It goes through the restart with the others, and so has their numbers for the attempts.
  lifecycle_.skip_to_attempt(group.id(), call.verdict.attempt, call.verdict.restart_count);
  adopt(group, call.verdict);
}

void Nodes::announce_place(const Group& group) {
  const Roster& roster = *group.roster();
  const std::string message =
      fmt::format("node {} of {} runs {}{} of {}", roster.node_rank, roster.nodes.size(),
                  group.tasks.size() > 1 ? group.task_name(0) + " to " : "",
                  group.task_name(group.tasks.size() - 1), roster.world_size);
  context_.log(group, "group_gathered", message);
  context_.notice(group, message);
}

void Nodes::end_meeting(const Group& group, Session& session) {
  const Rendezvous& rendezvous = *group.spec.rendezvous;
  const std::string& error = session.etcd_error;
  if (error.empty() && session.has_listed && group.is_going() && !session.is_spare &&
      !std::exchange(session.is_overdue, true)) {
    // meet() gives up once it knows who is there now.
    context_.revisit(group);
    return set_deadline(group, context_.time() + kLastAnswer);
  }
  give_up(session.keys, rendezvous.timeout, session.own);
  if (!error.empty() || session.is_spare || !session.keys.nodes.contains(group.run.node->id)) {
    session.own.error = fmt::format(
        "cannot reach etcd at {}{}", error.empty() ? rendezvous.endpoints[0] : error,
        rendezvous.is_private() ? "; the node with that address starts it, so check that the job "
                                  "runs there, and that the port is open and not in other use"
        : rendezvous.uses_tls   ? "; check the address, and the certificates of both sides"
                                : "");
  }
  fail_meeting(group, session.own.error);
}

void Nodes::fail_meeting(const Group& group, const std::string& reason) {
  end_alone(group,
            {.kind = CauseKind::spawn, .exit_code = 125, .message = "rendezvous: " + reason});
}

}  // namespace tether::core

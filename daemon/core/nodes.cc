#include "daemon/core/nodes.h"

#include <algorithm>

#include "daemon/core/failures.h"
#include "daemon/core/stacks.h"
#include "daemon/core/stopping.h"
#include "daemon/core/verdict.h"
#include "daemon/core/watchdog.h"

namespace tether::core {
namespace {

// A node's evidence must fit into one value of etcd's.
constexpr std::uint32_t kMostRanksOfNode = 256;

// Null if the news comes too late to matter.
Group* undecided(State& state, GroupId id) {
  Group* group = state.find(id);
  return group == nullptr || group->run.outcome || group->run.round.verdict ? nullptr : group;
}

bool has_own_cause(const GroupRun& run) {
  return run.cause && !run.round.verdict &&
         (!run.round.echoed_at || run.decided_at != run.round.echoed_at);
}

void note_trouble(State& state, Group& group, Time at) {
  if (group.run.round.troubled_at) return;
  group.run.round.troubled_at = {at, state.now.wall - (state.now.time - at)};
  state.touch(group);
}

void start_if_all_are_ready(State& state, Group& group) {
  const auto is_ready = [&](const Peer& peer) {
    return peer.report.attempt == group.run.attempt && peer.report.port != 0;
  };
  if (group.run.round.master_port != 0 || !std::ranges::all_of(group.peers, is_ready)) return;
  group.run.round.master_port = group.peers[0].report.port;
  state.touch(group);
}

void stall_if_all_are_silent(State& state, Group& group) {
  const bool are_silent = std::ranges::all_of(group.peers, [&](const Peer& peer) {
    return !is_present(peer) || (peer.report.attempt == group.run.attempt && peer.report.is_silent);
  });
  const bool stalls = are_silent && group.is_going() && !group.active.empty() && group.is_silent();
  if (std::exchange(group.run.round.has_stalled, stalls) == stalls) return;
  state.touch(group);
  if (stalls) on_group_stall(state, group);
}

void stop_for_peer(State& state, Group& group, Cause cause, const Peer& peer) {
  GroupRun& run = group.run;
  if (!group.is_going() && !run.settle_until) return;
  if (is_present(peer) && peer.report.wants_stacks && !group.active.empty()) {
    raise_alarm(state, group, {.kind = Alarm::Kind::settled, .reason = describe(cause)});
  }
  // That a node has gone, this one may be alone in seeing. So that is published as its own cause.
  if (!run.decided_at && is_present(peer)) run.round.echoed_at = state.now.time;
  fail_group(state, group, std::move(cause), state.now.time);
}

void adopt(State& state, Group& group, const Verdict& verdict) {
  GroupRun& run = group.run;
  run.round.verdict = verdict;
  run.cause = verdict.cause;
  run.first_failure = verdict.first_failure;
  run.first_failure_at = *(run.decided_at = Time::min());
  run.deciding_task.reset();
  state.touch(group);
  stop_group(state, group, {});
}

Task counted_from(Now anchor, Task task) {
  const Duration time = anchor.time.time_since_epoch();
  const Duration wall = anchor.wall.time_since_epoch();
  Task told{.state = task.state,
            .told_at = task.told_at,
            .exit = task.exit,
            .failure = std::move(task.failure),
            .failed_at = task.failed_at - time,
            .symptom = std::move(task.symptom),
            .retried = task.retried};
  if (told.told_at) *told.told_at -= time;
  if (told.symptom.printed_at) *told.symptom.printed_at -= wall;
  if (told.exit) {
    told.exit->at -= time;
    told.exit->wall -= wall;
  }
  return told;
}

void testify(const Group& group, NodeReport& report) {
  const Round& round = group.run.round;
  for (TaskIndex index = 0; index < group.tasks.size(); ++index) {
    const Task& task = group.tasks[index];
    if (!task.exit && !task.failure) continue;
    report.witnesses.push_back(
        {group.first_rank() + index, counted_from(*round.troubled_at, task)});
  }
  if (!report.is_done) return;
  report.has_testified = true;
  report.sightings = round.sightings;
  for (const TaskIndex index : round.quiet)
    report.quiet_ranks.push_back(group.first_rank() + index);
}

}  // namespace

void plan_share(const GroupSpec& spec, std::vector<TaskSpec>& tasks) {
  if (!spec.rendezvous) return;
  if (tasks.size() != 1 || tasks[0].is_batch() || tasks[0].kind != TaskKind::job) {
    throw Refusal{Refusal::Code::invalid,
                  "rendezvous: a group on several nodes has one job, with or without replicas"};
  }
  if (tasks[0].replicas > kMostRanksOfNode) {
    throw Refusal{Refusal::Code::over_limit, "rendezvous: a node may run at most 256 ranks"};
  }
  tasks[0].replicas = std::max(tasks[0].replicas, 1U);
}

NodeId new_node_id(const Group& group, Now now) {
  const std::string unique = group.spec.rendezvous->host + " " + label(group) + " " +
                             std::to_string(now.time.time_since_epoch().count()) + " " +
                             std::to_string(now.wall.time_since_epoch().count());
  return NodeId{std::hash<std::string>{}(unique) >> 1 | 1};  // etcd wants a positive int64.
}

void on_gathered(State& state, Gathered event) {
  Group* group = undecided(state, event.group);
  if (group == nullptr || group->run.roster) return;
  const Roster& roster = group->run.roster.emplace(std::move(event.roster));
  state.touch(*group);
  const std::string last = group->task_name(group->tasks.size() - 1);
  const std::string message = "node " + std::to_string(roster.node_rank) + " of " +
                              std::to_string(roster.nodes.size()) + " runs " +
                              (group->tasks.size() > 1 ? group->task_name(0) + " to " : "") + last +
                              " of " + std::to_string(roster.world_size);
  state.log(*group, "group_gathered", message);
  state.notice(*group, message);
}

void on_peers_changed(State& state, PeersChanged event) {
  Group* group = state.find(event.group);
  if (group == nullptr || has_ended(group->run.state) || !group->run.roster) return;
  group->peers.resize(group->run.roster->nodes.size());
  std::vector<std::uint32_t>& succeeded = group->run.round.succeeded;
  for (auto& change : event.peers) {
    const std::uint32_t rank = change.first;
    group->peers.at(rank) = std::move(change.second);
    NodeReport& report = group->peers[rank].report;
    if (std::ranges::count(succeeded, rank) > 0) {
      if (report.attempt == 0) report = {.attempt = group->run.attempt, .is_done = true};
    } else if (report.attempt == group->run.attempt && report.is_done && !report.cause &&
               !report.has_testified) {
      succeeded.push_back(rank);
      state.touch(*group);
    }
  }
  state.to_advance.insert(group->id());
}

void on_decided(State& state, const Decided& event) {
  Group* group = undecided(state, event.group);
  if (group != nullptr && event.verdict.attempt == group->run.attempt)
    adopt(state, *group, event.verdict);
}

void on_stranded(State& state, const Stranded& event) {
  Group* group = state.find(event.group);
  if (group == nullptr || group->run.outcome) return;
  GroupRun& run = group->run;
  run.is_final = true;
  state.touch(*group);
  if (run.round.verdict) {
    run.round.verdict->restarts = false;
    return;
  }
  const bool is_victim =
      run.deciding_task && group->tasks[*run.deciding_task].symptom.victim != Victim::no;
  adopt(state, *group,
        {run.attempt, run.decided_at && !is_victim ? run.cause : event.cause, run.first_failure});
}

void follow_peers(State& state, Group& group) {
  GroupRun& run = group.run;
  if (!run.roster || run.round.verdict || run.outcome) return;
  if (run.cause)
    note_trouble(state, group, std::min(run.decided_at.value_or(state.now.time), state.now.time));
  if (group.peers.empty()) return;
  for (std::uint32_t rank = 0; rank < group.peers.size(); ++rank) {
    const std::optional<Cause> cause =
        rank != run.roster->node_rank ? trouble_on(group, rank) : std::nullopt;
    if (!cause) continue;
    note_trouble(state, group, state.now.time);
    const Peer& peer = group.peers[rank];
    if (!is_present(peer) || peer.report.stops) stop_for_peer(state, group, *cause, peer);
  }
  if (run.settle_until && run.deciding_task &&
      !awaits_culprit_on_any_node(group, report_of(group))) {
    run.settle_until.reset();
    state.touch(group);
  }
  start_if_all_are_ready(state, group);
  if (group.spec.stall) stall_if_all_are_silent(state, group);
}

void note_sightings(Group& group, std::vector<Sighting> sightings) {
  Round& round = group.run.round;
  if (!round.sightings.empty()) return;
  round.sightings = std::move(sightings);
  round.quiet.clear();
  for (const auto& [task, vitals] : group.vitals) {
    if (round.troubled_at && group.tasks[task].state == TaskState::running &&
        vitals.pulse.last_sign() <= round.troubled_at->time) {
      round.quiet.push_back(task);
    }
  }
}

bool awaits_verdict(const Group& group) {
  const GroupRun& run = group.run;
  return run.roster && !run.round.verdict && !run.haste.kill_by;
}

NodeReport report_of(const Group& group) {
  const GroupRun& run = group.run;
  const Round& round = run.round;
  const bool is_stopping = run.state >= GroupState::stopping;
  NodeReport report{
      .attempt = run.attempt,
      .port = run.ports.size() > group.spec.free_ports.size() ? run.ports.back() : 0,
      .is_silent = group.is_silent(),
      .is_done = group.active.empty() && run.counts.pending == 0 && !run.stacks.is_running(),
      .has_left = run.outcome || (is_stopping && !run.roster),
      .is_final = run.is_final,
      .interruption = round.interruption};
  if (has_own_cause(run)) {
    report.cause = run.cause;
    report.is_decisive = run.decided_at.has_value();
    if (run.deciding_task) report.deciding_rank = group.first_rank() + *run.deciding_task;
    report.stops = is_stopping || (run.must_stop && !run.settle_until);
    report.wants_stacks = round.wants_stacks;
  }
  // Each exit during the stop would be one more write, which nobody needs before the last.
  if (round.troubled_at && (report.is_done || !is_stopping)) testify(group, report);
  return report;
}

}  // namespace tether::core

// The time between a failure and its stop, in which a culprit can show itself and stacks are taken.

#include <fmt/format.h>

#include "common/units.h"
#include "daemon/core/lifecycle/failures.h"
#include "daemon/core/lifecycle/stopping.h"
#include "daemon/core/rules/ranking.h"

namespace tether::core {
namespace {

void name_stuck_task(Group& group, const Watchdog::Findings& findings) {
  GroupAttempt& attempt = group.run.attempt;
  if (!attempt.deciding_task) return;
  attempt.stuck_task = stuck_among(stuck_suspects(group), findings.odd);
  if (attempt.stuck_task == findings.odd) attempt.stuck_rank = findings.odd_rank;
  if (attempt.stuck_task) attempt.stack_evidence = findings.evidence;
}

// When one replica hangs, the others soon wait for it, and any of them may be the first to be late.
bool is_likelier_culprit(const Group& group, const StackRequest& request, TaskIndex odd, Time now) {
  if (!request.accused) return true;
  const WatchedTask* watched = group.watched(odd);
  return request.kind == StackRequest::Kind::stall && watched != nullptr &&
         group.spec_index(odd) == group.spec_index(*request.accused) &&
         watched->signs.last_sign() + request.period / 2 <= now;
}

void add_to_cause(Group& group, const StackRequest& request, const Watchdog::Findings& findings,
                  Time now) {
  std::optional<Cause>& cause = group.run.attempt.cause;
  if (!cause || group.run.attempt.decided_at != request.at || describe(*cause) != request.reason) {
    return;
  }
  if (findings.odd && findings.odd != request.accused &&
      is_likelier_culprit(group, request, *findings.odd, now)) {
    cause->task = group.task_name(*findings.odd);
    cause->rank = group.rank_of(*findings.odd);
    if (request.accused) {
      cause->evidence.push_back(group.task_name(*request.accused) + std::string{kLateButAlike});
      group.attempt(*request.accused).symptom.victim = Victim::waited;
    }
  }
  if (findings.odd && findings.odd_rank && cause->task == group.task_name(*findings.odd))
    cause->rank = findings.odd_rank;
  cause->evidence.insert(cause->evidence.end(), findings.evidence.begin(), findings.evidence.end());
}

}  // namespace

void Lifecycle::end_settling(GroupId id) {
  Group& group = state_->groups.get(id);
  group.run.attempt.settle_until.reset();
  state_->touch(group);
}

void Lifecycle::on_settled(GroupId id) {
  end_settling(id);
  const Group& group = state_->groups.get(id);
  const GroupAttempt& attempt = group.run.attempt;
  if (!attempt.deciding_task) return;
  // On several nodes, the suspects may be on the others.
  const bool has_suspects =
      group.spec.rendezvous
          ? may_wait_for_peer(group.attempt(*attempt.deciding_task).symptom.victim)
          : !stuck_suspects(group).empty();
  if (!has_suspects) return;
  state_->watchdog.request_stacks(
      group,
      {.kind = StackRequest::Kind::settled,
       .reason = fmt::format("still running {} after {} failed as a victim",
                             common::format_duration(group.spec.settle), attempt.first_failure)});
}

void Lifecycle::on_stacks(GroupId id, const Watchdog::Findings& findings) {
  State& state = *state_;
  Group& group = state.groups.get(id);
  for (const StackRequest& request : findings.requests) {
    // On several nodes, the stacks of all are compared for the verdict.
    if (!request.holds_stop() || group.spec.rendezvous) continue;
    if (request.kind == StackRequest::Kind::settled) {
      name_stuck_task(group, findings);
    } else if (request.kind != StackRequest::Kind::stuck) {
      add_to_cause(group, request, findings, state.now());
    }
    if (request.accused) state.touch(group, *request.accused);
  }
  stop_if_due(state, group);
  for (const StackRequest& request : findings.requests) {
    // If the whole group stops, the task waits for its turn.
    if (request.accused && group.is_going() && group.active.contains(*request.accused) &&
        group.attempt(*request.accused).failure) {
      stop_task(state, group, *request.accused, {});
    }
  }
}

void Lifecycle::adopt(GroupId id, const Verdict& verdict) {
  Group& group = state_->groups.get(id);
  GroupAttempt& attempt = group.run.attempt;
  attempt.cause = verdict.cause;
  attempt.first_failure = verdict.first_failure;
  // Nothing can be earlier than this, so nothing replaces the verdict.
  attempt.decided_at = attempt.first_failure_at = Time::min();
  attempt.deciding_task.reset();
  state_->touch(group);
  stop_group(*state_, group, {});
}

}  // namespace tether::core

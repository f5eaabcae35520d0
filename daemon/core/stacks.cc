#include "daemon/core/stacks.h"

#include <algorithm>
#include <span>

#include "daemon/core/chores.h"
#include "daemon/core/failures.h"
#include "daemon/core/nodes.h"
#include "daemon/core/program.h"
#include "daemon/core/ranking.h"
#include "daemon/core/stopping.h"

namespace tether::core {
namespace {

using Kind = Alarm::Kind;

constexpr std::size_t kMostStored = 8;

struct Findings {
  std::optional<TaskIndex> odd;
  std::vector<std::string> evidence;
  std::vector<Sighting> sightings;
};

void name_stuck_task(Group& group, const Findings& findings) {
  if (!group.run.deciding_task) return;
  group.run.stuck_task = stuck_among(stuck_suspects(group), findings.odd);
  if (group.run.stuck_task) group.run.stack_evidence = findings.evidence;
}

// When one replica hangs, the others soon wait for it, and any of them may be the first to be late.
bool is_likelier_culprit(const State& state, const Group& group, const Alarm& alarm,
                         TaskIndex odd) {
  if (!alarm.accused) return true;
  const auto vitals = group.vitals.find(odd);
  return alarm.kind == Kind::stall && vitals != group.vitals.end() &&
         group.spec_index(odd) == group.spec_index(*alarm.accused) &&
         vitals->second.pulse.last_sign() + alarm.period / 2 <= state.now.time;
}

void add_to_cause(const State& state, Group& group, const Alarm& alarm, const Findings& findings) {
  std::optional<Cause>& cause = group.run.cause;
  if (!cause || group.run.decided_at != alarm.at || describe(*cause) != alarm.reason) return;
  if (findings.odd && findings.odd != alarm.accused &&
      is_likelier_culprit(state, group, alarm, *findings.odd)) {
    cause->task = group.task_name(*findings.odd);
    if (alarm.accused) {
      cause->evidence.push_back(group.task_name(*alarm.accused) + std::string{kLateButAlike});
      group.tasks[*alarm.accused].symptom.victim = Victim::waited;
    }
  }
  cause->evidence.insert(cause->evidence.end(), findings.evidence.begin(), findings.evidence.end());
}

void conclude_alarms(State& state, Group& group, const Findings& findings) {
  const std::vector<Alarm> alarms = std::exchange(group.served_alarms, {});
  for (const Alarm& alarm : alarms) {
    if (!alarm.holds_stop()) continue;
    --group.stop_holds;
    if (group.spec.rendezvous) {
      note_sightings(group, findings.sightings);
    } else if (alarm.kind == Kind::settled) {
      name_stuck_task(group, findings);
    } else {
      add_to_cause(state, group, alarm, findings);
    }
    if (alarm.accused) state.touch(group, *alarm.accused);
  }
  state.touch(group);
  state.effects.emplace_back(Changed{group.id()});
  stop_if_due(state, group);
  for (const Alarm& alarm : alarms) {
    // In a group that stops, each task has its turn.
    if (alarm.accused && group.is_going() && group.active.contains(*alarm.accused) &&
        group.tasks[*alarm.accused].failure) {
      stop_task(state, group, *alarm.accused, {});
    }
  }
}

}  // namespace

Answer take_stacks(State& state, const TakeStacks& request) {
  Group& group = state.group(request.group);
  Alarm alarm;
  if (!request.task.empty()) alarm.tasks = group.select(request.task);
  if (stack_targets(group, {alarm}).empty()) {
    throw Refusal{Refusal::Code::wrong_state, label(group) + " has no running task" +
                                                  (request.task.empty() ? "" : " " + request.task) +
                                                  " to take stacks of"};
  }
  raise_alarm(state, group, std::move(alarm));
  return {.group = group.id(), .chore = group.run.stacks.attempt + 1};
}

void raise_alarm(State& state, Group& group, Alarm alarm) {
  if (alarm.holds_stop()) ++group.stop_holds;
  if (alarm.holds_stop() && group.spec.rendezvous) group.run.round.wants_stacks = true;
  group.alarms.push_back(std::move(alarm));
  state.touch(group);
}

void serve_alarms(State& state, Group& group) {
  if (group.alarms.empty() || (group.run.stacks.is_running() && !state.recovering)) return;
  group.served_alarms = std::exchange(group.alarms, {});
  // While a new daemon catches up, the moment of the alarm is long gone.
  if (state.recovering || stack_targets(group, group.served_alarms).empty()) {
    return conclude_alarms(state, group, {});
  }
  start_chore(state, group, Role::stacks);
  const auto kept = std::find_if(group.served_alarms.begin(), group.served_alarms.end(),
                                 [](const Alarm& alarm) { return alarm.kind != Kind::request; });
  if (kept == group.served_alarms.end()) return;
  std::vector<StoredStacks>& stored = group.run.stored_stacks;
  if (stored.size() == kMostStored) stored.erase(stored.begin());
  stored.push_back({group.run.stacks.attempt, state.now.wall, kept->reason});
}

void on_stacks_taken(State& state, Group& group, const std::string& error,
                     const std::vector<std::string>& lines) {
  Findings findings;
  if (!error.empty()) {
    findings.evidence.push_back("no stacks could be taken: " + error);
  } else if (!lines.empty()) {
    if (const std::optional<TaskRange> odd = group.find_tasks(lines[0])) findings.odd = odd->begin;
    for (const std::string& line : std::span{lines}.subspan(1)) {
      if (std::optional<Sighting> sighting = sighting_in(line)) {
        findings.sightings.push_back(std::move(*sighting));
      } else {
        findings.evidence.push_back(line);
      }
    }
  }
  conclude_alarms(state, group, findings);
}

}  // namespace tether::core

#include "daemon/core/watchdog.h"

#include <algorithm>

#include "common/text.h"
#include "common/units.h"
#include "daemon/core/deadlines.h"
#include "daemon/core/failures.h"
#include "daemon/core/stacks.h"
#include "daemon/core/validate.h"

namespace tether::core {
namespace {

using namespace std::chrono_literals;
using common::format_duration;

// A timer that is later than this says that the daemon stood still, and perhaps the whole machine.
constexpr Duration kHeldUp = 1s;
constexpr Duration kShortestGuardScan = 50ms;

// Gives the group a fresh period if the daemon was held up. Returns whether it was.
bool credit_delay(State& state, Group& group, Time due) {
  if (state.now.time - due <= kHeldUp) return false;
  group.watched_from = state.now.time;
  return true;
}

// Takes stacks, and then fails the task, or with none the group.
void sound(State& state, Group& group, std::optional<TaskIndex> task, Cause cause, Alarm alarm) {
  if (task) cause.task = group.task_name(*task);
  const bool concerns_all = !task || (!group.run.is_batch && !group.spec.keep_going);
  if (!concerns_all) alarm.tasks = TaskRange{*task, *task + 1};
  alarm.reason = describe(cause);
  if (alarm.holds_stop()) alarm.accused = task;
  raise_alarm(state, group, alarm);
  if (!alarm.holds_stop()) return state.notice(group, "stalled, and left running: " + alarm.reason);
  if (task) return fail_task(state, group, *task, std::move(cause), alarm.at);
  fail_group(state, group, std::move(cause), alarm.at);
}

void stall(State& state, Group& group, std::optional<TaskIndex> task, std::string message,
           Duration period, bool only_warns = false) {
  if (task) {
    state.log(group, *task, "stalled", message);
  } else {
    state.log(group, "stalled", message);
  }
  const bool warns = only_warns || group.spec.warn_on_stall;
  sound(state, group, task, {.kind = CauseKind::stall, .message = std::move(message)},
        {.kind = warns ? Alarm::Kind::warning : Alarm::Kind::stall,
         .at = state.now.time,
         .period = period});
}

void miss_heartbeat(State& state, Group& group, TaskIndex task) {
  Task& current = group.tasks[task];
  const TaskSpec& spec = group.spec_of(task);
  const Pulse& pulse = group.vitals.at(task).pulse;
  const Duration period = pulse.period.value_or(spec.heartbeat.value_or(Duration{}));
  const bool is_triggered = pulse.triggered_at > current.warned_at;
  current.warned_at = state.now.time;
  state.touch(group, task);
  if (is_triggered) {
    return stall(state, group, task, "it said that it has stalled (WATCHDOG=trigger)",
                 Duration::max());
  }
  stall(state, group, task,
        pulse.beat_at ? "no heartbeat for " + format_duration(period)
                      : "no first heartbeat within " + format_duration(spec.ready_timeout),
        period);
}

// When the guard expires, given what the task is not to blame for.
Time expiry_of(const Guard& guard, const Group& group, const Member& member, Time now) {
  Time from = group.watched_from;
  if (const auto vitals = member.task ? group.vitals.find(*member.task) : group.vitals.end();
      vitals != group.vitals.end()) {
    const Pulse& pulse = vitals->second.pulse;
    from = pulse.is_held ? now : std::max(from, pulse.held_at.value_or(from));
  }
  return std::max(guard.deadline, from + guard.duration);
}

bool is_watched(const Group& group, const Member& member) {
  return group.run.state == GroupState::running && !group.run.must_stop && !member.stop &&
         !(member.task && group.tasks[*member.task].failure);
}

}  // namespace

void note_life(State& state, Group& group, Time at) {
  group.alive_at = std::max(group.alive_at, at);
  if (group.spec.stall) state.to_advance.insert(group.id());
}

void note_pulse(State& state, Group& group, TaskIndex task, const Pulse& pulse) {
  group.vitals[task].pulse = pulse;
  group.extended_until = std::max(group.extended_until, pulse.extended_until.value_or(Time{}));
  note_life(state, group, std::max(pulse.last_sign(), pulse.held_at.value_or(Time{})));
  state.arm(group, task);
}

void on_silence(State& state, Group& group, std::optional<TaskIndex> task, Time due) {
  credit_delay(state, group, due);
  (task ? group.vitals.at(*task).is_polled : group.is_polled) = true;
  state.effects.emplace_back(Poll{group.id(), task});
}

void on_group_stall(State& state, Group& group) {
  const Duration period = *group.spec.stall;
  stall(state, group, std::nullopt, "no output and no heartbeat for " + format_duration(period),
        period);
}

void on_polled(State& state, const Polled& polled) {
  Group* group = state.find(polled.group);
  if (group == nullptr || has_ended(group->run.state)) return;
  const auto has_come = [&](std::optional<Time> due) { return due && *due <= polled.asked_at; };
  if (!polled.task) {
    group->is_polled = false;
    state.to_advance.insert(group->id());
    if (!has_come(stall_deadline(*group))) return;
    group->run.warned_at = state.now.time;
    state.touch(*group);
    // On several nodes, all must be silent.
    if (!group->spec.rendezvous) on_group_stall(state, *group);
    return;
  }
  const auto vitals = group->vitals.find(*polled.task);
  if (vitals == group->vitals.end()) return;
  vitals->second.is_polled = false;
  state.arm(*group, *polled.task);
  if (has_come(heartbeat_deadline(*group, *polled.task)))
    miss_heartbeat(state, *group, *polled.task);
}

void on_timeout(State& state, Group& group, std::optional<TaskIndex> task, Time at) {
  if (!(task ? timeout_deadline(group, *task) : timeout_deadline(group))) return;
  const Duration timeout = *(task ? group.spec_of(*task).timeout : group.spec.timeout);
  if (!task) group.run.is_final = true;
  sound(state, group, task,
        {.kind = CauseKind::timeout, .message = "timed out after " + format_duration(timeout)},
        {.kind = Alarm::Kind::timeout, .at = at});
}

void on_never_ready(State& state, Group& group, TaskIndex task, Time at) {
  credit_delay(state, group, at);
  const std::optional<Time> due = readiness_deadline(group, task);
  if (!due || *due > state.now.time) return state.arm(group, task);
  const TaskSpec& spec = group.spec_of(task);
  std::string message = "not ready after " + format_duration(spec.ready_timeout);
  if (spec.ready.notify && !group.tasks[task].notified) message += ": it has not sent READY=1";
  sound(state, group, task, {.kind = CauseKind::timeout, .message = std::move(message)},
        {.kind = Alarm::Kind::timeout, .at = at});
}

void watch_guards(State& state, const WatchGuards& request) {
  Member& member = state.member(request.member);
  validate_duration("shortest", request.table.shortest);
  if (!member.group || member.lease) {
    throw Refusal{Refusal::Code::wrong_state,
                  "stall guards need a member that has a group, on the daemon's host"};
  }
  member.guards = request.table;
  state.touch(member);
  state.effects.emplace_back(ReadGuards{member.id});
}

void on_guards_due(State& state, Group& group, MemberId member, Time due) {
  credit_delay(state, group, due);
  state.effects.emplace_back(ReadGuards{member});
}

void on_guards_read(State& state, const GuardsRead& read) {
  const auto found = state.members.find(read.member);
  if (found == state.members.end() || found->second.is_detached) return;
  Member& member = found->second;
  Group& group = state.group(*member.group);
  const Time now = state.now.time;
  Time next = now + std::max(member.guards->shortest, kShortestGuardScan);
  std::vector<std::uint64_t> expired;
  for (const Guard& guard : read.armed) {
    const auto& known = member.expired_guards;
    const Time expiry = expiry_of(guard, group, member, now);
    if (std::count(known.begin(), known.end(), guard.serial) > 0) {
      expired.push_back(guard.serial);
    } else if (expiry > now) {
      next = std::min(next, expiry);
    } else if (is_watched(group, member)) {
      expired.push_back(guard.serial);
      stall(state, group, member.task,
            (member.task ? "" : member.label() + ": ") + common::in_quotes(guard.name) +
                " took more than " + format_duration(guard.duration),
            guard.duration, guard.only_warns);
    }
  }
  state.timers.set({group.id(), TimerKind::guards, number(member.id)}, next);
  if (expired == member.expired_guards) return;
  member.expired_guards = std::move(expired);
  state.touch(member);
  state.effects.emplace_back(MemberChanged{member.id});
}

}  // namespace tether::core

#include "tests/sim/outcomes.h"

#include <algorithm>

#include "tests/sim/describe.h"

namespace tether::sim {
namespace {

using core::CauseKind;
using core::GroupState;
using core::TaskState;

// Enough for an order to reach a keeper, and for the answer to come back.
constexpr Duration kSlack = 8 * World::kLongestLatency;

constexpr const char* kTrueOutcome = "a task's outcome is what happened";
constexpr const char* kRightCause = "the cause is the right one";
constexpr const char* kNothingAlive = "nothing outlives its task or group";
constexpr const char* kOnTime = "a timeout keeps its time";

// The store may then have lost what it last knew, and the records are not read.
bool lived_through_reboot(const Machine& machine, const core::Group& group) {
  return group.run.created_at < machine.world.booted_at();
}

bool failed_by_itself(const core::AttemptReport& truth) {
  return truth.exit && truth.exit->code != 0 && !truth.stopped_at;
}

bool is_true(const core::Cause& failure, const core::TaskSpec& spec, const Attempt& attempt,
             core::WallTime now) {
  const core::AttemptReport& truth = attempt.record;
  if (failure.kind == CauseKind::spawn) return truth.spawn_failure.has_value();
  if (failure.kind == CauseKind::lost) return truth.lost;
  if (failure.kind == CauseKind::stall)
    return spec.heartbeat && now - truth.started_wall >= spec.ready_timeout;
  if (failure.kind == CauseKind::early_exit)
    return spec.is_service() && truth.exit && !truth.stopped_at;
  if (failure.kind == CauseKind::timeout) {
    // An exit that is on its way to the daemon may lose the race.
    const core::WallTime end = truth.exit ? std::min(now, truth.exit->wall + kSlack) : now;
    const Duration ran = end - truth.started_wall;
    // A limit that goes by the median moves, but is never under a second.
    return (spec.timeout && ran >= *spec.timeout) ||
           (spec.timeout_percent > 0 && ran >= std::chrono::seconds{1});
  }
  return failed_by_itself(truth) && failure.exit_code == truth.exit->code &&
         failure.signal == truth.exit->signal;
}

// Whether a probe of the task has ended as this failure says.
bool is_probes_finding(const core::Cause& failure, Machine& machine, const core::Group& group,
                       core::TaskIndex task) {
  if (!group.spec_of(task).live) return false;
  const core::AttemptReport& probe = machine.keepers
                                         .attempt({group.id(), core::Role::probe, task,
                                                   group.attempt(task).readiness.probe.attempt})
                                         .record;
  const int code = probe.exit ? probe.exit->code.value_or(0) : 0;
  if (failure.kind == CauseKind::stall && code == 3) {
    machine.world.count("task that was not alive");
    return true;
  }
  return failure.kind == CauseKind::spawn && (probe.spawn_failure || (code != 0 && code != 3));
}

// For a group that runs, and whose daemon has had time to hear all keepers.
void check_watchers(Machine& machine, const core::Group& group) {
  constexpr const char* kName = "a change restarts what began before it";
  const std::vector<core::FileWatcher>& watchers = *group.run.watchers;
  for (const std::size_t spec : group.watched_specs) {
    require(
        std::ranges::count(watchers, group.task_specs[spec].name, &core::FileWatcher::task) == 1,
        kName, group);
  }
  for (std::size_t index = 0; index < watchers.size(); ++index) {
    const core::FileWatcher& watcher = watchers[index];
    if (!group.watched_specs.contains(group.spec_by_name.at(watcher.task))) {
      require(!watcher.job.is_running() || watcher.job.overdue, kName, group);
      continue;
    }
    if (watcher.failures > 0) machine.world.count("failed watcher");
    require(watcher.job.is_running() || watcher.retry_at >= machine.world.now().time, kName, group);
    const auto& change =
        machine.keepers.attempt({group.id(), core::Role::watcher, index, watcher.job.attempt})
            .record.file_change;
    for (const core::TaskIndex task : group.select(watcher.task)) {
      if (group.tasks[task].is_removed || group.attempt(task).outgoing) continue;
      const core::TaskAttempt::Restart& restart = group.attempt(task).restart;
      if (restart.awaits_change()) machine.world.count("task that awaits a change");
      if (restart.reason != "on request") machine.world.count("restart for a change");
      if (!change || watcher.job.overdue || machine.world.now().time < change->at + kSlack)
        continue;
      const core::AttemptReport& truth = machine.keepers.attempt(group.key_of(task)).record;
      const bool is_stale = truth.pid && truth.started_at < change->at;
      require(
          !is_stale || (group.tasks[task].state != TaskState::running && !restart.awaits_change()),
          kName, group);
    }
  }
}

// The failure of a watched task, or of an extra one, is never that of a group that could go on.
void check_spared(const core::Group& group) {
  const std::optional<core::Cause>& cause = group.run.attempt.cause;
  if (!cause || cause->task.empty() || cause->kind == CauseKind::cleanup) return;
  const core::TaskIndex task = group.select(cause->task).first();
  const core::TaskAttempt& attempt = group.attempt(task);
  const bool is_waiting = group.is_going() && group.spec_of(task).is_watched() &&
                          group.run.attempt.decided_at && !attempt.restart.interrupted;
  require(!is_waiting && !(group.spec_of(task).is_extra && attempt.failure),
          "a watched or extra task spares its group", group);
}

// Whether a helper job of the group went wrong, or one of its processes would not die.
bool had_cleanup_trouble(const Machine& machine, const core::Group& group) {
  return std::ranges::any_of(machine.keepers.attempts(), [&](const auto& entry) {
    const auto& [key, attempt] = entry;
    if (key.group != group.id()) return false;
    if (attempt.unkillable || key.role == core::Role::task) return attempt.unkillable;
    return !attempt.record.exit || attempt.record.exit->code != 0;
  });
}

// When the first task failed by its exit, of those that had not been given up before.
std::optional<core::WallTime> first_bad_exit(const Machine& machine, const core::Group& group) {
  std::optional<core::WallTime> first;
  for (core::TaskIndex task = 0; task < group.tasks.size(); ++task) {
    const core::TaskAttempt& account = group.attempt(task);
    const core::AttemptReport& truth = machine.keepers.attempt(group.key_of(task)).record;
    if (!account.exit || !failed_by_itself(truth)) continue;
    if (account.failure && account.failure->kind == CauseKind::timeout) continue;
    const core::WallTime at = truth.exit->wall;
    first = std::min(first.value_or(at), at);
  }
  return first;
}

bool is_right(const core::Cause& cause, const Machine& machine, const core::Group& group,
              const Interrupts& interrupts) {
  const std::optional<core::WallTime> bad_exit = first_bad_exit(machine, group);
  if (cause.kind == CauseKind::cleanup) return !bad_exit && had_cleanup_trouble(machine, group);
  if (cause.kind == CauseKind::interrupt) {
    if (group.run.parent) return true;
    return interrupts.first && (!bad_exit || *interrupts.first < *bad_exit);
  }
  if (cause.task.empty()) {
    if (cause.kind != CauseKind::timeout) return cause.kind == CauseKind::spawn;
    const core::WallTime due = *group.run.started_at + group.spec.timeout.value();
    return due <= machine.world.now().wall && (!bad_exit || due <= *bad_exit);
  }
  const core::TaskIndex task = group.select(cause.task).first();
  if (!group.attempt(task).failure) return false;
  if (cause.kind != CauseKind::exit && cause.kind != CauseKind::signal) return true;
  const auto& exit = machine.keepers.attempt(group.key_of(task)).record.exit;
  return exit && exit->wall == bad_exit &&
         exit->wall < interrupts.of_group_by_this_daemon.value_or(core::WallTime::max());
}

// Its cause is simply the first thing that went wrong.
bool is_plain(const core::Group& group, const Interrupts& interrupts) {
  return !interrupts.is_elaborate && !group.spec.rendezvous && group.spec.max_restarts == 0 &&
         !group.spec.stall && group.spec.when_stuck != core::WhenStuck::stop &&
         group.run.attempt.cause->kind != CauseKind::dependency &&
         std::ranges::all_of(group.task_specs, [](const core::TaskSpec& spec) {
           return spec.restart == core::RestartPolicy::never && !spec.is_service() &&
                  !spec.heartbeat && !spec.live && !spec.is_watched() && !spec.is_extra &&
                  spec.after.empty() && spec.again_on.empty();
         });
}

void check_stops(const Machine& machine, const core::Group& group) {
  for (const core::TaskIndex task : group.active) {
    // The exit of the first process is the time to stop the others.
    const core::TaskAttempt& account = group.attempt(task);
    const std::optional<core::Time> since = account.exit ? account.exit->at : account.stop.told_at;
    if (!since || machine.world.now().time < *since + kSlack) continue;
    const Attempt& attempt = machine.keepers.attempt(group.key_of(task));
    require(!attempt.is_alive() || attempt.kill_at, "a stop reaches its keeper", group);
  }
}

// The model's errors differ only in these.
bool are_alike(const std::optional<core::Cause>& a, const std::optional<core::Cause>& b) {
  // A probe that cannot start has the kind and the code of a task that cannot, but other words.
  return a && b && a->kind == b->kind && a->exit_code == b->exit_code && a->signal == b->signal &&
         (a->kind != CauseKind::spawn || a->message == b->message);
}

bool means_again(const core::Group& group, const std::optional<core::Cause>& cause) {
  if (!cause || cause->kind != CauseKind::exit || !cause->exit_code) return false;
  const core::TaskSpec& spec = group.spec.rendezvous
                                   ? group.task_specs[0]
                                   : group.spec_of(group.select(cause->task).first());
  return std::ranges::count(spec.again_on, static_cast<std::uint32_t>(*cause->exit_code)) > 0;
}

// Counts anew, from the causes of the attempts, what the core keeps count of as it goes.
void check_restarts(Machine& machine, const core::Group& group) {
  constexpr const char* kName = "restarts keep to their limits";
  const std::vector<core::PastAttempt>& earlier = group.run.restarts.earlier;
  std::uint32_t spent = 0;
  std::uint32_t alike = 0;
  for (std::size_t i = 0; i < earlier.size(); ++i) {
    const std::optional<core::Cause>& cause = earlier[i].cause;
    if (means_again(group, cause)) {
      machine.world.count("group run again");
      continue;
    }
    ++spent;
    const bool is_exit = cause && (cause->exit_code || cause->signal);
    alike = is_exit && i > 0 && are_alike(earlier[i - 1].cause, cause) ? alike + 1 : 1;
    require(group.spec.max_same_failures == 0 || alike < group.spec.max_same_failures, kName,
            group);
  }
  require(spent <= group.spec.max_restarts, kName, group);
  if (earlier.size() + 1 == group.run.attempt.number) {
    require(spent == group.run.restarts.count, kName, group);
  }
  const bool has_restarts_left = !group.run.restarts.ruled_out && spent < group.spec.max_restarts;
  if (has_restarts_left && group.spec.max_same_failures > 0 &&
      group.run.state == GroupState::failed) {
    machine.world.count("too many like failures");
  }
  for (const core::Task& task : group.tasks) {
    if (earlier.empty() && !task.earlier.empty() && means_again(group, task.earlier[0].cause)) {
      machine.world.count("task run again");
    }
  }
  // Only an interrupt, a timeout or the trouble of another node keeps it from being run again.
  require(!means_again(group, group.run.attempt.cause) || group.run.restarts.ruled_out ||
              group.spec.rendezvous || group.spec.keep_going,
          "a task that asks to be run again does not fail its group", group);
}

}  // namespace

void require(bool holds, const char* invariant, const core::Group& group) {
  if (!holds) throw Violation{invariant, describe(group)};
}

void check_live_group(Machine& machine, const core::Group& group, core::WallTime recovered_at) {
  const core::GroupRun& run = group.run;
  if (machine.world.now().wall - recovered_at > kSlack) check_stops(machine, group);
  require(!run.sampling->stuck || (group.is_going() && run.state == GroupState::running),
          "only a running group is stuck", group);
  if (!group.spec.rendezvous && !group.spec.stall) check_spared(group);
  if (!group.is_going()) return;
  require(group.spec.keep_going || std::ranges::none_of(group.tasks,
                                                        [](const core::Task& task) {
                                                          return has_ended(task.state) &&
                                                                 task.attempt.failure &&
                                                                 !task.attempt.restart.retried;
                                                        }),
          "the first failure stops the group", group);
  const core::WallTime now = machine.world.now().wall;
  if (run.state != GroupState::running || now - recovered_at < kSlack ||
      machine.world.now().time - group.watch->watched_from < kSlack)
    return;
  check_watchers(machine, group);
  const auto is_overdue = [&](core::WallTime start, std::optional<Duration> timeout) {
    return timeout && now - start - run.clock.paused_for > *timeout + kSlack;
  };
  require(!is_overdue(*run.started_at, group.spec.timeout), kOnTime, group);
  for (const core::TaskIndex task : group.active) {
    const Attempt& attempt = machine.keepers.attempt(group.key_of(task));
    if (group.tasks[task].state != TaskState::running || group.attempt(task).failure ||
        !attempt.first_alive || group.attempt(task).outgoing)
      continue;
    const core::TaskAttempt& account = group.attempt(task);
    require(!group.spec_of(task).live || !account.readiness.is_ready ||
                account.readiness.probe.is_running() || account.liveness.is_over,
            "a task with `live` is tested", group);
    require(!is_overdue(attempt.record.started_wall, group.spec_of(task).timeout), kOnTime, group);
  }
}

void check_ended_task(Machine& machine, const core::Core& core, const core::Group& group,
                      core::TaskIndex task) {
  const core::TaskAttempt& account = group.attempt(task);
  const Attempt& attempt = machine.keepers.attempt(group.key_of(task));
  const core::AttemptReport& truth = attempt.record;
  machine.world.count("task " + std::string{name_of(group.tasks[task].state)});

  require(!attempt.is_alive() || attempt.unkillable, kNothingAlive, group);
  for (const auto& [id, other] : core.groups()) {
    const std::optional<core::TaskRef>& parent = other.run.parent;
    if (!parent || parent->group != group.id() || parent->task != task) continue;
    require(has_ended(other.run.state), kNothingAlive, other);
  }

  if (group.tasks[task].state == TaskState::succeeded) {
    require(truth.exit && truth.exit->code == 0 && !truth.stopped_at, kTrueOutcome, group);
  } else if (lived_through_reboot(machine, group)) {
    return;
  } else if (group.tasks[task].state == TaskState::skipped) {
    require(attempt.runs == 0, kTrueOutcome, group);
  } else if (group.tasks[task].state == TaskState::interrupted) {
    require(truth.stopped_at.has_value(), kTrueOutcome, group);
  } else {
    require(is_probes_finding(account.failure.value(), machine, group, task) ||
                is_true(account.failure.value(), group.spec_of(task), attempt,
                        machine.world.now().wall),
            kTrueOutcome, group);
    if (group.spec_of(task).is_extra) machine.world.count("extra task that failed");
  }
}

void check_ended_group(Machine& machine, const core::Group& group, const Interrupts& interrupts) {
  const core::GroupRun& run = group.run;
  machine.world.count("group " + std::string{name_of(run.state)});
  if (run.parent) machine.world.count("nested group");

  for (const core::AttemptKey& key : machine.keepers.alive()) {
    require(key.group != group.id() || machine.keepers.attempt(key).unkillable, kNothingAlive,
            group);
  }
  require(!run.sampling->stuck, "only a running group is stuck", group);
  require(run.counts.pending + run.counts.running == 0, kNothingAlive, group);
  for (const auto& [id, resource] : group.resources->all) {
    require(has_ended(resource.state), "an ended group holds no resource", group);
    if (resource.kind != core::ResourceKind::callback) continue;
    machine.world.count("callback that never ran");
    require(resource.state == core::ResourceState::failed, "a callback that never ran says so",
            group);
  }

  if (!interrupts.is_elaborate) check_restarts(machine, group);

  const bool succeeded = run.state == GroupState::succeeded;
  require(succeeded == !run.attempt.cause && succeeded == (run.exit_code() == 0), kRightCause,
          group);
  const bool was_spare = group.spec.rendezvous && !group.roster();
  for (core::TaskIndex task = 0; succeeded && !was_spare && task < group.tasks.size(); ++task) {
    require(group.spec_of(task).kind != core::TaskKind::job || group.tasks[task].is_removed ||
                group.spec_of(task).is_extra || group.tasks[task].state == TaskState::succeeded,
            kRightCause, group);
  }
  if (succeeded) return;
  if (run.attempt.cause->kind == CauseKind::stall) machine.world.count("stall");
  if (run.attempt.cause->message.starts_with("the ranks have"))
    machine.world.count("stop when stuck");
  if (run.attempt.cause->kind == CauseKind::timeout) machine.world.count("timeout");
  if (lived_through_reboot(machine, group) || !is_plain(group, interrupts)) return;
  require(is_right(*run.attempt.cause, machine, group, interrupts), kRightCause, group);
}

}  // namespace tether::sim

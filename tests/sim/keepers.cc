#include "tests/sim/keepers.h"

#include <algorithm>
#include <utility>

#include "tests/sim/describe.h"

namespace tether::sim {

void Keepers::send(core::Launch launch, const Connection& daemon) {
  Attempt& attempt = attempts_[launch.key];
  later(attempt.commands.delay(world_), [this, &attempt, daemon, launch = std::move(launch)] {
    if (daemon.expired()) return;
    attempt.daemon = daemon;
    if (!attempt.claimed) claim(attempt, launch);
    report(attempt);
  });
}

void Keepers::send(const core::AttemptKey& key, const Command& command) {
  Attempt& attempt = attempts_.at(key);
  // A channel may still have it in its buffer when the daemon dies.
  const bool buffered = world_.chance.one_in(4);
  later(attempt.commands.delay(world_), [=, this, &attempt, daemon = attempt.daemon] {
    if (!attempt.is_alive() || (buffered && daemon.expired())) return;
    std::visit([&](const auto& what) { obey(attempt, what); }, command);
  });
}

void Keepers::on_daemon_died() {
  for (const core::AttemptKey& key : alive()) {
    Attempt& attempt = attempts_.at(key);
    later(attempt.commands.delay(world_), [this, &attempt] { stop_leftovers_if_alone(attempt); });
  }
}

// The spawner ends the processes, and the next keeper that is asked says so from the record.
void Keepers::kill_keeper(const core::AttemptKey& key) {
  world_.count("killed keeper");
  Attempt& attempt = attempts_.at(key);
  attempt.first_alive = attempt.leftover_alive = false;
  attempt.record.lost = true;
  report(attempt);
}

void Keepers::lose_power() {
  for (auto& [key, attempt] : attempts_) attempt = {.record = attempt.record, .runs = attempt.runs};
}

const Attempt& Keepers::attempt(const core::AttemptKey& key) const {
  static const Attempt kUnknown;
  const auto found = attempts_.find(key);
  return found != attempts_.end() ? found->second : kUnknown;
}

std::vector<core::AttemptKey> Keepers::alive() const {
  std::vector<core::AttemptKey> keys;
  for (const auto& [key, attempt] : attempts_) {
    if (attempt.is_alive()) keys.push_back(key);
  }
  return keys;
}

void Keepers::later(Duration delay, Action action) {
  world_.after(delay, [this, boot = world_.booted_at(), action = std::move(action)] {
    if (boot == world_.booted_at()) action();
  });
}

void Keepers::claim(Attempt& attempt, const core::Launch& launch) {
  attempt.claimed = true;
  attempt.record = {.key = launch.key};
  highest_group_ = std::max(highest_group_, number(launch.key.group));
  if (!launch.program) return;
  attempt.record.was_not_renewed =
      launch.program->kill_at && *launch.program->kill_at <= world_.now().time;
  if (attempt.record.was_not_renewed || world_.chance.one_in(world_.faults.spawn_failure)) {
    attempt.record.spawn_failure = {"cannot start", world_.chance.one_in(2)};
    return;
  }
  // A helper job is safe to repeat, and one that a power cut took back is.
  if (++attempt.runs > 1 && launch.key.role == core::Role::task) {
    throw Violation{"an attempt runs at most once", describe(launch.key)};
  }
  start(attempt, *launch.program);
  if (launch.key.role == core::Role::watcher) change_files(attempt, world_.chance.below(4));
  if (launch.key.role == core::Role::sampler) sample(attempt, world_.chance.below(4));
}

void Keepers::start(Attempt& attempt, const core::Program& program) {
  Chance& chance = world_.chance;
  attempt.record.pid = ++last_pid_;
  attempt.record.started_at = world_.now().time;
  attempt.record.signs.started_at = world_.now().time;
  attempt.record.keeper = {last_pid_};
  attempt.record.started_wall = world_.now().wall;
  attempt.environment = program.surroundings.environment;
  attempt.grace = program.grace;
  attempt.first_alive = true;
  attempt.leftover_alive = chance.one_in(5);
  attempt.unkillable = chance.one_in(world_.faults.unkillable);
  if (program.kill_at) obey(attempt, core::KillUnlessRenewed{.at = *program.kill_at});

  core::Exit exit{.code = 0};
  if (chance.one_in(world_.faults.task_failure)) {
    exit = chance.one_in(3) ? core::Exit{.signal = 11} : core::Exit{.code = 1 + chance.below(9)};
  }
  const core::Role role = attempt.record.key.role;
  // The model's probes all test liveness. That is what one exits with when the task fails the test.
  if (role == core::Role::probe && exit.code == 0 && !chance.one_in(4)) exit.code = 3;
  if (role == core::Role::watcher && (exit.code == 0 || chance.one_in(2))) return;
  const Duration life = chance.up_to(chance.pick<Duration>({2ms, 50ms, 2s, 20s, 20s, 30min}));
  later(life, [this, &attempt, exit] {
    const Action end = [this, &attempt, exit] { end_first(attempt, exit); };
    if (!attempt.paused) return end();
    attempt.when_resumed = end;
  });
}

// The ranks stand still and move again, in turns.
void Keepers::sample(Attempt& attempt, int rounds) {
  if (rounds == 0) return;
  later(world_.chance.up_to(5s), [this, &attempt, rounds] {
    if (!attempt.first_alive) return;
    std::optional<core::Standstill>& found = attempt.record.standstill;
    const bool stood_still = found && !found->ranks.empty();
    found = {.since = world_.now().time};
    if (!stood_still)
      found->ranks = {{.names = {"any"}, .count = 2, .activity = core::Activity::waits}};
    report(attempt);
    sample(attempt, rounds - 1);
  });
}

void Keepers::change_files(Attempt& attempt, int bursts) {
  if (bursts == 0) return;
  later(world_.chance.up_to(world_.chance.pick<Duration>({50ms, 5s, 20s})),
        [this, &attempt, bursts] {
          if (!attempt.first_alive) return;
          attempt.record.file_change = {world_.now().time, "file"};
          report(attempt);
          change_files(attempt, bursts - 1);
        });
}

void Keepers::obey(Attempt& attempt, const core::Stop& stop) {
  if (!attempt.kill_at) {
    if (attempt.first_alive) {
      attempt.record.stopped_at = world_.now().time;
      attempt.record.stopped_with_group = stop.with_group;
    }
    ask_to_stop(attempt, stop.signal);
  }
  attempt.kill_at = std::min(attempt.kill_at.value_or(stop.kill_at), stop.kill_at);
  later(*attempt.kill_at - world_.now().time, [this, &attempt] { kill(attempt); });
  obey(attempt, core::SetPaused{.paused = false});
}

void Keepers::obey(Attempt& attempt, const core::KillUnlessRenewed& renewal) {
  attempt.renewed_until = std::max(attempt.renewed_until, std::optional{renewal.at});
  later(renewal.at - world_.now().time, [this, &attempt, at = renewal.at] {
    if (attempt.renewed_until != at || !attempt.is_alive()) return;
    world_.count("task that was not renewed");
    attempt.record.was_not_renewed = true;
    obey(attempt, core::Stop{.signal = core::kSigKill, .kill_at = at, .with_group = true});
  });
}

void Keepers::obey(Attempt& attempt, const core::SetPaused& pause) {
  attempt.paused = pause.paused && !attempt.kill_at;
  if (!attempt.paused && attempt.when_resumed) std::exchange(attempt.when_resumed, nullptr)();
}

void Keepers::obey(Attempt& attempt, const core::SendSignal& signal) {
  if (!attempt.paused && world_.chance.one_in(2)) end_first(attempt, {.signal = signal.signal});
}

// A process dies of the signal, or exits in its own time, or ignores it.
void Keepers::ask_to_stop(Attempt& attempt, int signal) {
  Chance& chance = world_.chance;
  if (attempt.unkillable) return;
  if (!chance.one_in(4)) {
    const core::Exit exit =
        chance.one_in(2) ? core::Exit{.signal = signal} : core::Exit{.code = chance.below(2)};
    later(chance.up_to(exit.signal ? 1ms : 3s),
          [this, &attempt, exit] { end_first(attempt, exit); });
  }
  if (!chance.one_in(4)) later(chance.up_to(50ms), [this, &attempt] { end_leftover(attempt); });
}

void Keepers::kill(Attempt& attempt) {
  if (!attempt.is_alive()) return;
  if (attempt.unkillable) {
    attempt.record.survivors = {"stuck"};
    report(attempt);
  }
  later(attempt.unkillable ? Duration{100s} : world_.latency(), [this, &attempt] {
    end_leftover(attempt);
    end_first(attempt, {.signal = core::kSigKill});
  });
}

void Keepers::end_first(Attempt& attempt, core::Exit exit) {
  if (!std::exchange(attempt.first_alive, false)) return;
  exit.at = world_.now().time;
  exit.wall = world_.now().wall;
  attempt.record.exit = exit;
  report(attempt);
  stop_leftovers_if_alone(attempt);
}

void Keepers::end_leftover(Attempt& attempt) {
  if (!std::exchange(attempt.leftover_alive, false) || attempt.first_alive) return;
  world_.count("leftover");
  attempt.record.usage.stragglers = 1;
  report(attempt);
}

void Keepers::stop_leftovers_if_alone(Attempt& attempt) {
  if (attempt.first_alive || !attempt.leftover_alive) return;
  if (attempt.kill_at || !attempt.daemon.expired()) return;
  obey(attempt, core::Stop{.kill_at = world_.now().time + attempt.grace});
}

void Keepers::report(Attempt& attempt) {
  attempt.record.gone = !attempt.is_alive();
  world_.trace([&] { return "keeper: " + describe(attempt.record); });
  later(attempt.reports.delay(world_), [daemon = attempt.daemon, record = attempt.record] {
    if (const auto receive = daemon.lock()) (*receive)(record);
  });
}

}  // namespace tether::sim

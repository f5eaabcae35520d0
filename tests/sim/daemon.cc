#include "tests/sim/daemon.h"

#include <algorithm>
#include <utility>

#include "tests/sim/describe.h"

namespace tether::sim {

Daemon::Daemon(Machine& machine, Invariants& invariants)
    : machine_(machine),
      world_(machine.world),
      invariants_(invariants),
      core_({.gpus = {"0", "1", "2"}}),
      connection_(std::make_shared<Connection::element_type>(
          [this](const core::AttemptReport& report) { receive(report); })) {}

Action Daemon::while_alive(Action action) {
  return [alive = Connection{connection_}, action = std::move(action)] {
    if (!alive.expired()) action();
  };
}

void Daemon::later(Duration delay, Action action) {
  world_.after(delay, while_alive(std::move(action)));
}

// The supervisor.

void Daemon::recover() {
  recovery_.emplace();
  core::Snapshot snapshot = machine_.disk.store().snapshot();
  const std::string boot_id = std::to_string(world_.booted_at().time_since_epoch().count());
  if (snapshot.boot_id != boot_id) {
    snapshot.counters.group =
        std::max(snapshot.counters.group, machine_.keepers.highest_group() + 1);
  }
  std::vector<core::AttemptKey> claimed;
  for (const core::StoredGroup& group : snapshot.live_groups) {
    for (const auto& [key, attempt] : machine_.keepers.attempts()) {
      const bool is_item = group.run.is_batch && key.role == core::Role::task && key.attempt == 1;
      const bool is_taking =
          key.role == core::Role::stacks && key.attempt > group.run.stacks->job.attempt;
      if (key.group == group.run.id && attempt.claimed && (is_item || is_taking))
        claimed.push_back(key);
    }
  }
  step(core::Restored{std::move(snapshot), boot_id, std::move(claimed)});
  if (recovery_->unheard.empty()) later(0s, [this] { finish_recovery(); });
}

void Daemon::finish_recovery() {
  core::Recovered recovered;
  for (const auto& [key, report] : recovery_->reports) recovered.reports.push_back(report);
  recovery_.reset();
  step(std::move(recovered));
}

void Daemon::on_report(const core::AttemptReport& report) {
  if (!recovery_) return void(step(report));
  recovery_->reports.insert_or_assign(report.key, report);
  if (recovery_->unheard.erase(report.key) > 0 && recovery_->unheard.empty()) finish_recovery();
}

core::Answer Daemon::step(core::Event event) {
  world_.trace([&] { return "event: " + describe_event(event); });
  invariants_.before_step(core_, event);
  core::Step step = core_.step(std::move(event), world_.now());
  for (const core::Effect& effect : step.effects) {
    if (std::holds_alternative<core::Changed>(effect)) continue;
    world_.trace([&] { return "  effect: " + describe_effect(effect); });
  }
  invariants_.after_step(core_, step.effects);
  for (core::Effect& effect : step.effects) {
    if (std::holds_alternative<core::Changed>(effect)) continue;
    world_.crash_point("crash before an effect");
    std::visit([this](auto& what) { perform(what); }, effect);
  }
  world_.crash_point("crash after a step");
  commit_soon();
  if (const std::optional<core::Time> due = core_.next_deadline(); due && due != tick_) {
    tick_ = due;
    later(*due - world_.now().time, [this, due] {
      if (tick_ != due) return;
      tick_.reset();
      this->step(core::Tick{});
    });
  }
  return step.answer;
}

std::optional<core::Answer> Daemon::try_step(core::Event request) {
  const bool had_changes = core_.has_changes();
  try {
    return step(std::move(request));
  } catch (const core::Refusal& refusal) {
    world_.count("refusal");
    if (core_.has_changes() != had_changes) {
      throw Violation{"a refusal changes nothing", refusal.what()};
    }
    return std::nullopt;
  }
}

void Daemon::submit(const core::Submit& request, const std::function<void(core::GroupId)>& done) {
  later(to_store_.delay(world_), [=, this] {
    const auto known = machine_.disk.store().find_request(request.spec.request_id);
    later(from_store_.delay(world_), [=, this] {
      if (known) return done(*known);
      core::Submit resolved = request;
      for (core::Prerequisite& other : resolved.after) {
        const core::Group* live = core_.find(other.id);
        const auto stored = live == nullptr ? machine_.disk.store().load(other.id) : std::nullopt;
        if (live == nullptr && !stored) return;
        other.state = live != nullptr ? live->run.state : stored->run.state;
      }
      const std::optional<core::Answer> answer = try_step(std::move(resolved));
      if (!answer) return;
      when_tried([this, done, id = answer->group] {
        if (!failed_submissions_.contains(id)) done(id);
      });
    });
  });
}

void Daemon::request(core::Event request, Action done) {
  const std::optional<core::Answer> answer = try_step(std::move(request));
  if (!answer) return;
  when_stored([this, done = std::move(done), id = answer->group] {
    if (!failed_submissions_.contains(id)) done();
  });
}

void Daemon::perform(core::Launch& launch) {
  const core::AttemptKey key = launch.key;
  const Link& link = links_.emplace(key, Link{std::move(launch)}).first->second;
  const Action go = [this, key] { go_ahead(key); };
  if (link.launch.recovered) {
    if (recovery_) recovery_->unheard.insert(key);
    go();
  } else if (key.role == core::Role::stacks || (link.launch.may_run_ahead && !has_failed_)) {
    if (key.role == core::Role::task) world_.count("launch ahead of the store");
    go();
  } else if (key.role == core::Role::task) {
    when_stored(go);
  } else if (link.launch.program->shortcut_rmdir.empty() || world_.chance.one_in(3) ||
             machine_.keepers.attempt(key).is_alive()) {
    // The folder is not empty, perhaps because an earlier daemon's chore is still at work.
    when_tried(go);
  } else {
    later(world_.latency(), [this, key] { end_link({.key = key, .exit = core::Exit{.code = 0}}); });
  }
}

void Daemon::perform(const core::Stop& stop) {
  const auto found = links_.find(stop.key);
  if (found == links_.end()) return;
  if (found->second.sent) return order(stop.key, stop);
  world_.count("launch called off");
  end_link({.key = stop.key});
}

void Daemon::watch_process(int pid, core::Event death) {
  const Action tell = while_alive([this, death = std::move(death)] { step(death); });
  const auto process = machine_.processes.find(pid);
  if (process == machine_.processes.end()) return later(0s, tell);
  process->second = tell;
}

void Daemon::perform(const core::WatchOwner& watch) {
  watch_process(watch.owner.pid, core::OwnerDied{watch.group});
}

void Daemon::perform(const core::WatchMember& watch) {
  watch_process(watch.processes.at(0).pid, core::MemberDied{watch.member});
}

// Its tasks never give a sign of life, so their keepers have nothing to add.
void Daemon::perform(const core::Poll& poll) {
  later(world_.latency(), [this, poll, asked_at = world_.now().time] {
    step(core::Polled{poll.group, poll.task, asked_at});
  });
}

void Daemon::perform(const core::LockSettled& settled) {
  const core::LockTable::Entry* entry = core_.locks().find(settled.id);
  if (settled.fence == 0 || entry == nullptr) return;
  when_stored([this, lock = entry->lock, pid = core_.find(settled.id.member)->pid()] {
    if (core_.locks().find(lock.id) != nullptr) invariants_.holders().on_granted(lock, pid);
  });
}

void Daemon::perform(const core::AllocatePorts& request) {
  later(0s, [this, request] {
    core::PortsAllocated answer{.group = request.group};
    if (world_.chance.one_in(world_.faults.no_ports)) answer.error = "no port is free";
    for (int port = 30000; answer.error.empty() && answer.ports.size() < request.count; ++port) {
      if (!core_.is_port_taken(port)) answer.ports.push_back(port);
    }
    step(std::move(answer));
  });
}

// The links to keepers.

void Daemon::go_ahead(const core::AttemptKey& key) {
  const auto found = links_.find(key);
  if (found == links_.end() || std::exchange(found->second.sent, true)) return;
  invariants_.on_launch_sent(core_, found->second.launch);
  machine_.keepers.send(std::move(found->second.launch), connection_);
  world_.crash_point("crash after a launch");
}

void Daemon::order(const core::AttemptKey& key, const Command& command) {
  const auto found = links_.find(key);
  if (found == links_.end()) return;
  if (found->second.heard) return machine_.keepers.send(key, command);
  found->second.orders.insert_or_assign(command.index(), command);
}

void Daemon::receive(const core::AttemptReport& report) {
  const auto found = links_.find(report.key);
  if (found == links_.end()) return;
  if (Link& link = found->second; report.gone) {
    links_.erase(found);
  } else if (!std::exchange(link.heard, true)) {
    for (const auto& [kind, command] : link.orders) machine_.keepers.send(report.key, command);
  }
  on_report(report);
}

// Ends an attempt that no keeper will report on.
void Daemon::end_link(core::AttemptReport report) {
  if (links_.erase(report.key) == 0) return;
  report.gone = true;
  later(0s, [this, report] { on_report(report); });
}

// The journal.

void Daemon::commit_soon() {
  if (busy_ || !core_.has_changes() || std::exchange(is_delayed_, true)) return;
  later(10ms, [this] {
    is_delayed_ = false;
    if (core_.has_changes()) commit();
  });
}

void Daemon::wait_for_next(std::vector<Action>& waiting, Action action) {
  waiting.push_back(std::move(action));
  if (busy_ || std::exchange(posted_, true)) return;
  later(0s, [this] {
    posted_ = false;
    commit();
  });
}

void Daemon::when_tried(Action action) {
  if (core_.has_changes()) return wait_for_next(for_next_.tried, std::move(action));
  if (busy_) return for_batch_.tried.push_back(std::move(action));
  action();
}

void Daemon::when_stored(Action action) {
  if (core_.has_changes()) return wait_for_next(for_next_.stored, std::move(action));
  if (busy_ || !batch_.empty()) return for_batch_.stored.push_back(std::move(action));
  action();
}

void Daemon::commit() {
  if (std::exchange(busy_, true)) return;
  batch_.merge(core_.take_changes());
  Waiting joining = std::exchange(for_next_, {});
  std::ranges::move(joining.tried, std::back_inserter(for_batch_.tried));
  std::ranges::move(joining.stored, std::back_inserter(for_batch_.stored));
  later(to_store_.delay(world_), [this] {
    world_.crash_point("crash before a commit");
    const bool stored = !machine_.disk.full;
    world_.count(stored ? "commit" : "failed commit");
    if (stored) {
      machine_.disk.commit(batch_);
      invariants_.on_commit(core_, batch_);
      world_.crash_point("crash after a commit");
    }
    later(from_store_.delay(world_), [this, stored] { on_committed(stored); });
  });
}

void Daemon::on_committed(bool stored) {
  has_failed_ = !stored;
  on_tried(stored);
  Waiting done{.tried = std::exchange(for_batch_.tried, {})};
  if (stored) {
    batch_ = {};
    done.stored = std::exchange(for_batch_.stored, {});
  } else {
    later(1s, [this] {
      if (!batch_.empty() || !for_batch_.stored.empty()) commit();
    });
  }
  busy_ = false;
  for (const Action& action : done.stored) action();
  for (const Action& action : done.tried) action();
  if (!for_next_.tried.empty() || !for_next_.stored.empty()) return commit();
  commit_soon();
}

void Daemon::on_tried(bool stored) {
  std::vector<core::GroupId> failed;
  for (const auto& [id, rows] : batch_.groups) {
    if (!stored && rows.spec) failed.push_back(id);
    if (stored && has_ended(rows.run.state) && core_.find(id) != nullptr) step(core::Archived{id});
  }
  for (const core::GroupId id : failed) {
    world_.count("failed submission");
    batch_.forget(id);
    failed_submissions_.insert(id);
    step(core::SubmissionFailed{id});
  }
}

}  // namespace tether::sim

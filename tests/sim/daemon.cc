#include "tests/sim/daemon.h"

#include <algorithm>
#include <utility>

#include "tests/sim/describe.h"

namespace tether::sim {

Daemon::Daemon(Machine& machine, Invariants& invariants)
    : machine_(machine),
      world_(machine.world),
      invariants_(invariants),
      driver_(*this, {.gpus = {"0", "1", "2"}}),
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

void Daemon::recover() {
  core::Snapshot snapshot = machine_.disk.store().snapshot();
  const std::string boot_id = std::to_string(world_.booted_at().time_since_epoch().count());
  snapshot.counters.group = std::max(snapshot.counters.group, machine_.keepers.highest_group() + 1);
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
  driver_.recover({std::move(snapshot), boot_id, std::move(claimed)}, [] {});
}

void Daemon::before_step(const core::Event& event) {
  world_.trace(
      [&] { return "event on " + std::to_string(machine_.number) + ": " + describe_event(event); });
  invariants_.before_step(core(), event);
}

void Daemon::after_step(const std::vector<core::Effect>& effects) {
  for (const core::Effect& effect : effects) {
    if (std::holds_alternative<core::Changed>(effect)) continue;
    world_.trace([&] { return "  effect: " + describe_effect(effect); });
  }
  invariants_.after_step(core(), effects);
  // This runs once the effects have been carried out.
  later(0s, [this] { crash_point("crash after a step"); });
}

void Daemon::start_timer(Timer timer, core::Time at, Action action) {
  std::uint64_t& starts = timer_starts_[core::number(timer)];
  later(at - now().time, [&starts, start = ++starts, action = std::move(action)] {
    if (starts == start) action();
  });
}

void Daemon::commit(const core::Changes& batch, OnCommitted done) {
  later(to_store_.delay(world_), [this, &batch, done = std::move(done)] {
    crash_point("crash before a commit");
    std::optional<core::Refusal> error;
    if (machine_.disk.full)
      error = core::Refusal{core::Refusal::Code::unavailable, "the disk is full"};
    world_.count(error ? "failed commit" : "commit");
    if (!error) {
      machine_.disk.commit(batch);
      invariants_.on_commit(core(), batch);
      crash_point("crash after a commit");
    }
    later(from_store_.delay(world_), [done, error] { done(error); });
  });
}

void Daemon::on_submission_failed(core::GroupId id, const core::Refusal& /*error*/) {
  world_.count("failed submission");
  failed_submissions_.insert(id);
}

std::optional<core::Answer> Daemon::try_step(core::Event request) {
  const bool had_changes = core().has_changes();
  try {
    return driver_.step(std::move(request));
  } catch (const core::Refusal& refusal) {
    world_.count("refusal");
    if (core().has_changes() != had_changes) {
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
        const core::Group* live = core().find(other.id);
        const auto stored = live == nullptr ? machine_.disk.store().load(other.id) : std::nullopt;
        if (live == nullptr && !stored) return;
        other.state = live != nullptr ? live->run.state : stored->run.state;
      }
      const std::optional<core::Answer> answer = try_step(std::move(resolved));
      if (!answer) return;
      driver_.journal().when_tried([this, done, id = answer->group] {
        if (!failed_submissions_.contains(id)) done(id);
      });
    });
  });
}

void Daemon::request(core::Event request, Action done) {
  const std::optional<core::Answer> answer = try_step(std::move(request));
  if (!answer) return;
  driver_.journal().when_stored([this, done = std::move(done), id = answer->group] {
    if (!failed_submissions_.contains(id)) done();
  });
}

void Daemon::perform(const core::Effect& effect) {
  if (std::holds_alternative<core::Changed>(effect)) return;
  crash_point("crash before an effect");
  std::visit([this](const auto& what) { carry_out(what); }, effect);
}

void Daemon::carry_out(const core::Stop& stop) {
  const auto found = links_.find(stop.key);
  if (found == links_.end()) return;
  if (found->second.sent) return order(stop.key, stop);
  world_.count("launch called off");
  end_link({.key = stop.key});
}

void Daemon::watch_process(int pid, core::Event death) {
  const Action tell = while_alive([this, death = std::move(death)] { driver_.step(death); });
  const auto process = machine_.processes.find(pid);
  if (process == machine_.processes.end()) return later(0s, tell);
  process->second = tell;
}

void Daemon::carry_out(const core::WatchOwner& watch) {
  watch_process(watch.owner.pid, core::OwnerDied{watch.group});
}

void Daemon::carry_out(const core::WatchMember& watch) {
  watch_process(watch.processes.at(0).pid, core::MemberDied{watch.member});
}

// Its tasks never give a sign of life, so their keepers have nothing to add.
void Daemon::carry_out(const core::Poll& poll) {
  later(world_.latency(), [this, poll, asked_at = world_.now().time] {
    driver_.step(core::Polled{poll.group, poll.task, asked_at});
  });
}

void Daemon::carry_out(const core::FindRanks& search) {
  if (!world_.chance.one_in(4)) return;
  later(world_.latency(), [this, id = search.group] { driver_.step(core::RanksFound{id}); });
}

void Daemon::carry_out(const core::LockSettled& settled) {
  const core::LockTable::Entry* entry = core().locks().find(settled.id);
  if (settled.fence == 0 || entry == nullptr) return;
  driver_.journal().when_stored(
      [this, lock = entry->lock, pid = core().find(settled.id.member)->pid()] {
        if (core().locks().find(lock.id) != nullptr) invariants_.holders().on_granted(lock, pid);
      });
}

void Daemon::carry_out(const core::ReadMemory& request) {
  later(0s, [this, request] {
    world_.count("reading of free memory");
    driver_.step(core::MemoryRead{request.group, world_.chance.below(4), 4});
  });
}

void Daemon::carry_out(const core::AllocatePorts& request) {
  later(0s, [this, request] {
    core::PortsAllocated answer{.group = request.group};
    if (world_.chance.one_in(world_.faults.no_ports)) answer.error = "no port is free";
    for (int port = 30000; answer.error.empty() && answer.ports.size() < request.count; ++port) {
      if (!core().is_port_taken(port)) answer.ports.push_back(port);
    }
    driver_.step(std::move(answer));
  });
}

void Daemon::carry_out(const core::EtcdRequest& request) {
  using Request = core::EtcdRequest;
  Etcd& etcd = *machine_.etcd;
  const core::GroupId id = request.group;
  if (const auto* open = std::get_if<Request::Open>(&request.what)) {
    sessions_[id] = etcd.open(machine_.number, *open, [this, id](Etcd::News news) {
      driver_.step(core::EtcdNews{id, std::move(news)});
    });
  } else if (const auto* publish = std::get_if<Request::Publish>(&request.what)) {
    etcd.publish(sessions_.at(id), *publish);
  } else if (const auto* listen = std::get_if<Request::Listen>(&request.what)) {
    etcd.listen(sessions_.at(id), listen->hearing);
  } else if (const auto* proposal = std::get_if<Request::Propose>(&request.what)) {
    etcd.propose(sessions_.at(id), *proposal);
  } else {
    later(std::get<Request::Close>(request.what).must_flush ? 2s : 0s,
          [this, id] { sessions_.erase(id); });
  }
}

// The links to keepers.

void Daemon::prepare(core::Launch launch) {
  crash_point("crash before an effect");
  if (launch.may_run_ahead && !driver_.journal().error()) world_.count("launch ahead of the store");
  const core::AttemptKey key = launch.key;
  links_.emplace(key, Link{std::move(launch)});
}

void Daemon::try_rmdir(const core::AttemptKey& key, const std::string& /*folder*/,
                       Action otherwise) {
  // An earlier daemon's helper job may still be at work in the folder.
  const bool is_empty = !world_.chance.one_in(3) && !machine_.keepers.attempt(key).is_alive();
  const Action succeed = [this, key] { end_link({.key = key, .exit = core::Exit{.code = 0}}); };
  later(world_.latency(), is_empty ? succeed : otherwise);
}

void Daemon::go_ahead(const core::AttemptKey& key) {
  const auto found = links_.find(key);
  if (found == links_.end() || std::exchange(found->second.sent, true)) return;
  invariants_.on_launch_sent(core(), found->second.launch);
  machine_.keepers.send(std::move(found->second.launch), connection_);
  crash_point("crash after a launch");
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
  driver_.on_report(report);
}

// Ends an attempt that no keeper will report on.
void Daemon::end_link(core::AttemptReport report) {
  if (links_.erase(report.key) == 0) return;
  report.gone = true;
  later(0s, [this, report] { driver_.on_report(report); });
}

}  // namespace tether::sim

#include "tests/sim/workload.h"

#include <array>

namespace tether::sim {

void Workload::move() {
  if (!is_served()) return;
  const auto& groups = daemon_->core().groups();
  if (groups.empty() || chance_.one_in(4)) return submit();

  struct Move {
    void (Workload::*make)(const core::Group&);
    std::uint32_t weight;
  };
  static constexpr std::array<Move, 6> kMoves{{{&Workload::add_task, 8},
                                               {&Workload::interrupt, 10},
                                               {&Workload::signal, 3},
                                               {&Workload::pause, 10},
                                               {&Workload::kill_owner, 6},
                                               {&Workload::shut_down, 1}}};
  const core::Group& group = std::next(groups.begin(), chance_.below(groups.size()))->second;
  std::uint32_t total = 0;
  for (const Move& move : kMoves) total += move.weight;
  std::uint32_t draw = chance_.below(total);
  for (const Move& move : kMoves) {
    if (draw < move.weight) return (this->*move.make)(group);
    draw -= move.weight;
  }
}

void Workload::let_all_end() {
  if (!is_served()) return world_.after(1min, [this] { let_all_end(); });
  for (const auto& [id, group] : daemon_->core().groups()) {
    if (group.run.state == core::GroupState::paused) daemon_->request(core::Pause{id, false});
  }
}

std::optional<Duration> Workload::some_timeout() {
  if (!chance_.one_in(4)) return std::nullopt;
  return chance_.up_to(chance_.pick<Duration>({1s, 30s}));
}

core::TaskSpec Workload::new_task(std::string name) {
  return {.name = std::move(name),
          .command = {"work"},
          .replicas = chance_.one_in(3) ? 1 + chance_.below(3) : 0,
          .timeout = some_timeout(),
          .grace = chance_.pick<Duration>({0s, 1s, 10s})};
}

// Empty, for the whole group, half of the time.
std::string Workload::some_task(const core::Group& group) {
  return chance_.one_in(2) ? "" : group.task_name(chance_.below(group.tasks.size()));
}

void Workload::submit() {
  core::Submit request{.spec = {.name = chance_.one_in(5) ? "named" : "",
                                .keep_going = chance_.one_in(3),
                                .timeout = some_timeout(),
                                .max_parallel = chance_.below(3),
                                .log_dir = chance_.one_in(5) ? "/logs" : "",
                                .request_id = "request-" + std::to_string(++requests_)}};
  for (std::uint32_t i = 0, count = 1 + chance_.below(3); i < count; ++i) {
    request.tasks.push_back(new_task(std::string(1, static_cast<char>('a' + i))));
  }
  if (const auto alive = machine_.keepers.alive(); !alive.empty() && chance_.one_in(2)) {
    const core::AttemptKey key = chance_.pick(alive);
    const core::Group* parent = daemon_->core().find(key.group);
    if (parent != nullptr && key.role == core::Role::task) {
      request.parent = std::to_string(number(key.group)) + "/" +
                       parent->task_name(static_cast<core::TaskIndex>(key.index));
    }
  }
  if (!request.parent.empty() || chance_.one_in(3)) {
    request.owner = core::ProcessId{.pid = requests_};
    machine_.owners[requests_] = [] {};
  }
  // As a client does that has not heard the answer.
  for (std::uint32_t retries = chance_.below(3); retries > 0; --retries) {
    world_.after(chance_.up_to(chance_.pick<Duration>({2ms, 5s, 60s})),
                 [=, this] { send(request); });
  }
  send(request);
}

void Workload::send(const core::Submit& request) {
  if (!is_served() || (request.owner && !machine_.owners.contains(request.owner->pid))) return;
  daemon_->submit(request,
                  [this, request](core::GroupId id) { invariants_.on_submitted(request, id); });
}

void Workload::add_task(const core::Group& group) {
  core::AddTask request{group.id(), new_task("")};
  request.task.request_id = "request-" + std::to_string(++requests_);
  const Action send = [this, request] {
    if (is_served()) daemon_->request(request, [=, this] { invariants_.on_task_added(request); });
  };
  if (chance_.one_in(2)) world_.after(chance_.up_to(5s), send);
  send();
}

void Workload::interrupt(const core::Group& group) {
  daemon_->request(
      core::Interrupt{.group = group.id(),
                      .task = some_task(group),
                      .grace = chance_.one_in(4) ? std::optional{chance_.up_to(20s)} : std::nullopt,
                      .force = chance_.one_in(5)});
}

void Workload::signal(const core::Group& group) {
  daemon_->request(core::Signal{.group = group.id(), .task = some_task(group), .signal = 10});
}

void Workload::pause(const core::Group& group) {
  const bool paused = group.run.state != core::GroupState::paused;
  daemon_->request(core::Pause{group.id(), paused}, [this] { world_.count("pause or resume"); });
}

void Workload::kill_owner(const core::Group& group) {
  if (!group.run.owner) return;
  world_.after(chance_.up_to(2s), [this, pid = group.run.owner->pid] {
    const auto owner = machine_.owners.extract(pid);
    if (!owner) return;
    world_.count("dead owner");
    owner.mapped()();
  });
}

void Workload::shut_down(const core::Group& /*group*/) { daemon_->request(core::ShutDown{}); }

}  // namespace tether::sim

#include "tests/sim/workload.h"

#include <algorithm>
#include <array>
#include <span>

#include "daemon/core/rules/added_task.h"

namespace tether::sim {

void Workload::move() {
  if (!is_served()) return;
  const auto& groups = daemon_->core().groups();
  if (groups.empty() || chance_.one_in(4)) return submit();

  struct Move {
    void (Workload::*make)(const core::Group&);
    std::uint32_t weight;
  };
  static constexpr std::array<Move, 13> kMoves{{{&Workload::add_task, 8},
                                                {&Workload::interrupt, 10},
                                                {&Workload::signal, 3},
                                                {&Workload::pause, 10},
                                                {&Workload::kill_owner, 6},
                                                {&Workload::shut_down, 1},
                                                {&Workload::restart, 8},
                                                {&Workload::apply, 16},
                                                {&Workload::scale, 8},
                                                {&Workload::add_resource, 4},
                                                {&Workload::set_queue, 3},
                                                {&Workload::join, 6},
                                                {&Workload::use_locks, 14}}};
  const auto moves = std::span{kMoves}.first(is_elaborate_ ? kMoves.size() : 6);
  const core::Group& group = std::next(groups.begin(), chance_.below(groups.size()))->second;
  std::uint32_t total = 0;
  for (const Move& move : moves) total += move.weight;
  std::uint32_t draw = chance_.below(total);
  for (const Move& move : moves) {
    if (draw < move.weight) return (this->*move.make)(group);
    draw -= move.weight;
  }
}

void Workload::let_all_end() {
  if (!is_served()) return world_.after(1min, [this] { let_all_end(); });
  for (const int pid : members_) kill(pid);
  if (is_elaborate_) daemon_->request(core::SetQueue{.name = "queue", .paused = false});
  for (const auto& [id, group] : daemon_->core().groups()) {
    // The client of a batch may never have heard its id.
    if (!group.watched_specs.empty() || core::runs_until_stopped(group) ||
        group.run.counts.may_grow) {
      daemon_->request(core::Interrupt{.group = id});
    }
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
  if (is_elaborate_) elaborate(request);
  if (const auto alive = machine_.keepers.alive(); !alive.empty() && chance_.one_in(2)) {
    const core::AttemptKey key = chance_.pick(alive);
    const core::Group* parent = daemon_->core().find(key.group);
    if (parent != nullptr && key.role == core::Role::task) {
      request.parent = std::to_string(number(key.group)) + "/" +
                       parent->task_name(static_cast<core::TaskIndex>(key.index));
    }
  }
  if (!request.parent.empty()) {
    // It could wait for ever for what its parent holds.
    request.after.clear();
    request.spec.queue.clear();
    for (core::TaskSpec& task : request.tasks) task.gpus = 0;
  }
  if (!request.parent.empty() || chance_.one_in(3)) {
    request.owner = core::ProcessId{.pid = requests_};
    machine_.processes[requests_] = [] {};
  }
  // As a client does that has not heard the answer.
  for (std::uint32_t retries = chance_.below(3); retries > 0; --retries) {
    world_.after(chance_.up_to(chance_.pick<Duration>({2ms, 5s, 60s})),
                 [=, this] { send(request); });
  }
  send(request);
}

void Workload::elaborate(core::Submit& request) {
  if (chance_.one_in(4)) request.spec.max_restarts = 1 + chance_.below(2);
  if (chance_.one_in(4)) request.spec.max_same_failures = 1 + chance_.below(2);
  if (chance_.one_in(5)) request.spec.stall = chance_.up_to(10s);
  if (chance_.one_in(4)) {
    request.spec.when_stuck = core::WhenStuck::stop;
    request.spec.stall_floor = 1s + chance_.up_to(5s);
  }
  if (chance_.one_in(3)) request.spec.queue = "queue";
  if (chance_.one_in(8)) {
    request.delay = chance_.up_to(chance_.pick<Duration>({1s, 90s}));
    machine_.delays[request.spec.request_id] = *request.delay;
  }
  if (request.spec.name.empty()) request.spec.name = request.spec.request_id;
  if (chance_.one_in(3)) request.spec.free_ports = {"P", "Q"};
  if (const auto& groups = daemon_->core().groups(); !groups.empty() && chance_.one_in(5)) {
    request.after.push_back({groups.rbegin()->first});
  }
  std::vector<core::TaskSpec>& tasks = request.tasks;
  if (chance_.one_in(3)) {
    tasks.resize(1);
    tasks[0].replicas = 0;
    tasks[0].items.assign(2 + chance_.below(5), "item");
    if (chance_.one_in(4)) tasks[0].command.emplace_back("{%}");
    if (chance_.one_in(4)) tasks[0].timeout_percent = 150;
    if (chance_.one_in(4)) request.spec.min_free_memory = 1;
    request.more_items = chance_.one_in(2);
    request.spec.max_parallel = 1 + chance_.below(2);
  }
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    core::TaskSpec& task = tasks[i];
    if (i + 1 < tasks.size() || (!task.is_batch() && chance_.one_in(4)))
      task.kind = chance_.pick<core::TaskKind>(
          {core::TaskKind::job, core::TaskKind::service, core::TaskKind::setup});
    if (i > 0 && chance_.one_in(2)) task.after = {tasks[chance_.below(i)].name};
    if (chance_.one_in(5)) task.gpus = 1;
    if (chance_.one_in(8)) task.heartbeat = 1s;
    task.open_stdin = chance_.one_in(4);
    task.stdin_replica = chance_.below(task.count());
    if (chance_.one_in(6)) task.live = {.command = {"test"}};
    if (!task.is_batch() && chance_.one_in(5)) task.watch = {"file"};
    if (chance_.one_in(4)) task.again_on = {1, 2, 3, 4, 5, 6};
    if (chance_.one_in(3)) {
      task.restart = core::RestartPolicy::on_failure;
      task.max_restarts = 1 + chance_.below(2);
      task.healthy_after = 24h;
    }
  }
}

void Workload::send(const core::Submit& request) {
  if (!is_served() || (request.owner && !machine_.processes.contains(request.owner->pid))) return;
  daemon_->submit(request, [this, request](core::GroupId id) {
    invariants_.on_submitted(request, id);
    if (request.more_items) add_items(id, request.tasks[0].items.size(), 3);
  });
}

// Two items at a time. Like a real client, it asks again until it has heard the answer.
void Workload::add_items(core::GroupId id, std::uint64_t offset, std::uint32_t calls_left) {
  world_.after(chance_.up_to(chance_.pick<Duration>({10ms, 5s})), [=, this] {
    const auto was_answered = std::make_shared<bool>();
    if (is_served()) {
      const core::Group* group = daemon_->core().find(id);
      if (group == nullptr || !group->run.counts.may_grow || group->run.outcome) return;
      const std::vector<std::string> items{std::to_string(offset), std::to_string(offset + 1)};
      daemon_->request(core::AddItems{id, offset, items, calls_left == 1}, [=, this] {
        invariants_.on_items_added(id, offset + items.size());
        world_.after(0s, [=, this] {
          if (is_served()) daemon_->request(core::ItemsStored{id, offset + items.size()});
        });
        if (!std::exchange(*was_answered, true) && calls_left > 1)
          add_items(id, offset + items.size(), calls_left - 1);
      });
    }
    // A daemon may be away for half an hour, and asking all that time would look like a spin.
    world_.after(is_served() ? 10s : 90s, [=, this] {
      if (!std::exchange(*was_answered, true)) add_items(id, offset, calls_left);
    });
  });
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
  world_.count("dead owner");
  kill(group.run.owner->pid);
}

void Workload::kill(int pid) {
  world_.after(chance_.up_to(2s), [this, pid] {
    if (const auto process = machine_.processes.extract(pid)) process.mapped()();
  });
}

void Workload::restart(const core::Group& group) {
  if (group.run.state == core::GroupState::queued) return;
  const core::TaskIndex task = chance_.below(group.tasks.size());
  // A task that has never started would keep its attempt's number, and seem to have two outcomes.
  const bool is_whole = !group.attempt(task).pid || chance_.one_in(3);
  daemon_->request(
      core::Restart{.group = group.id(), .task = is_whole ? "" : group.task_name(task)},
      [this] { world_.count("restart on request"); });
}

// The group's tasks, as a user might edit its file. The jobs stay, so that it still ends.
std::vector<core::TaskSpec> Workload::edited_tasks(const core::Group& group) {
  std::vector<core::TaskSpec> tasks;
  const auto has = [&](const std::string& name) {
    return std::ranges::count(tasks, name, &core::TaskSpec::name) > 0;
  };
  const std::string program = "work-" + std::to_string(++requests_);
  for (core::TaskSpec task : group.task_specs) {
    if (task.is_removed() || !task.request_id.empty()) continue;
    if (task.kind != core::TaskKind::job && chance_.one_in(5)) continue;
    const bool loses_need = std::erase_if(task.after, [&](auto& name) { return !has(name); }) > 0;
    if (loses_need || chance_.one_in(3)) {
      task.command = {program};
      task.grace = chance_.pick<Duration>({0s, 1s, 10s});
      if (!task.is_batch() && chance_.one_in(6)) task.replicas = chance_.below(3);
      if (!task.is_batch() && chance_.one_in(4))
        task.watch.assign(task.is_watched() ? 0 : 1, "file");
    }
    if (task.is_service() && task.replicas > 0) task.replicas = 1 + chance_.below(3);
    tasks.push_back(std::move(task));
  }
  if (!has("new") && chance_.one_in(2)) {
    core::TaskSpec added{
        .name = "new", .command = {program}, .replicas = 2, .kind = core::TaskKind::service};
    if (!tasks.empty() && chance_.one_in(2)) added.after = {chance_.pick(tasks).name};
    tasks.push_back(std::move(added));
  }
  return tasks;
}

void Workload::apply(const core::Group& group) {
  if (has_ended(group.run.state)) return;
  core::Apply request{group.spec, edited_tasks(group), "request-" + std::to_string(++requests_)};
  if (chance_.one_in(3)) {
    request.spec.free_ports =
        chance_.one_in(2) ? std::vector<std::string>{"R", "Q"} : std::vector<std::string>{"P"};
  }
  revise(group.id(), std::move(request), "applied spec");
}

void Workload::scale(const core::Group& group) {
  const auto service = std::ranges::find_if(group.task_specs, [](const core::TaskSpec& spec) {
    return spec.is_service() && spec.replicas > 0;
  });
  if (service == group.task_specs.end()) return apply(group);
  revise(group.id(), core::Scale{group.id(), service->name, chance_.below(5)}, "scaled service");
}

void Workload::revise(core::GroupId id, core::Event request, const char* situation) {
  const auto revision = std::make_shared<std::uint32_t>();
  daemon_->request(std::move(request), [=, this] {
    world_.count(situation);
    invariants_.revisions().on_acknowledged(id, *revision);
  });
  if (const core::Group* group = daemon_->core().find(id)) *revision = group->run.revisions.latest;
}

void Workload::add_resource(const core::Group& group) {
  daemon_->request(
      core::AddResource{.group = group.id(),
                        .task = some_task(group),
                        .spec = {.kind = core::ResourceKind::command, .command = {"tidy"}}},
      [this] { world_.count("added resource"); });
}

void Workload::set_queue(const core::Group& /*group*/) {
  daemon_->request(core::SetQueue{.name = "queue", .slots = 2, .paused = chance_.one_in(3)});
}

void Workload::join(const core::Group& group) {
  const int pid = members_.emplace_back(++requests_);
  machine_.processes[pid] = [] {};
  if (chance_.one_in(3)) world_.after(chance_.up_to(10s), [this, pid] { kill(pid); });
  world_.after(10ms, [this, id = group.id()] { add_callback(id); });
  daemon_->request(
      core::Join{.member = {.name = "member", .processes = {{pid}}},
                 .group = chance_.one_in(2) ? std::optional{group.id()} : std::nullopt});
}

// No member here ever reports on one, or leaves.
void Workload::add_callback(core::GroupId id) {
  const core::Group* group = is_served() ? daemon_->core().find(id) : nullptr;
  if (group == nullptr || group->members->all.empty()) return;
  daemon_->request(core::AddResource{.member = group->members->all.begin()->first,
                                     .spec = {.kind = core::ResourceKind::callback}});
}

// Several members at once, or they would seldom meet.
void Workload::use_locks(const core::Group& group) {
  while (members_.size() < 2) join(group);
  for (core::MemberId id{1}; number(id) <= members_.size(); id = core::MemberId{number(id) + 1}) {
    const core::Member* member = daemon_->core().find(id);
    if (member == nullptr || !machine_.processes.contains(member->pid())) continue;
    if (const auto held = chance_.one_in(2) ? invariants_.holders().let_go(id) : std::nullopt) {
      daemon_->request(core::ReleaseLock{*held});
      continue;
    }
    daemon_->request(core::AcquireLock{{.id = {id, static_cast<std::uint64_t>(++requests_)},
                                        .name = chance_.pick<std::string>({"a", "a/b", "ab"}),
                                        .is_write = !chance_.one_in(3)}});
  }
}

void Workload::shut_down(const core::Group& /*group*/) { daemon_->request(core::ShutDown{}); }

}  // namespace tether::sim

#include "tests/core/transcript.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/signals.h"
#include "common/units.h"

namespace tether::core {

void Lines::then(std::initializer_list<std::string_view> expected, const char* file,
                 int line) const {
  if (std::ranges::equal(lines, expected)) return;
  ADD_FAILURE_AT(file, line) << fmt::format("expected:\n  {}\nbut the core did:\n  {}",
                                            fmt::join(expected, "\n  "), fmt::join(lines, "\n  "));
}

TaskSpec job(std::string name, TaskSpec spec) {
  spec.name = std::move(name);
  spec.command = {"program"};
  return spec;
}

TaskSpec service(std::string name, TaskSpec spec) {
  spec.kind = TaskKind::service;
  return job(std::move(name), std::move(spec));
}

Lines World::after(Duration duration) {
  const Time start = now_.time;
  Lines all;
  for (;;) {
    Machine* first = nullptr;
    Time due = Time::max();
    for (Machine* machine : machines_) {
      const auto deadline = machine->core_ ? machine->core_->next_deadline() : std::nullopt;
      if (!deadline || *deadline >= due) continue;
      first = machine;
      due = *deadline;
    }
    if (due > start + duration) break;
    set_time(std::max(due, now_.time));
    for (const std::string& line : first->send(Tick{}).lines) {
      all.lines.push_back(fmt::format("{}: {}", common::format_duration(now_.time - start), line));
    }
  }
  set_time(start + duration);
  return all;
}

Lines World::settle() {
  while (!inbox_.empty()) {
    auto [machine, event] = std::move(inbox_.front());
    inbox_.pop_front();
    machine->deliver(std::move(event));
  }
  return {std::exchange(lines_, {})};
}

void World::set_time(Time time) { now_ = {time, now_.wall + (time - now_.time)}; }

Machine::Machine(World& world, std::string prefix) : world_(world), prefix_(std::move(prefix)) {
  world_.machines_.push_back(this);
  start_daemon();
}

Lines Machine::send(Event event) {
  post(std::move(event));
  return world_.settle();
}

void Machine::post(Event event) { world_.inbox_.emplace_back(this, std::move(event)); }

Lines Machine::submit(std::vector<TaskSpec> tasks, GroupSpec spec, const std::vector<int>& after) {
  Submit request{.spec = std::move(spec), .tasks = std::move(tasks)};
  for (const int other : after) request.after.push_back({GroupId(other), stored(other).run.state});
  return send(std::move(request));
}

Lines Machine::reports(const std::string& name, const std::function<void(AttemptReport&)>& change) {
  change(keeper(name));
  return send(keeper(name));
}

Lines Machine::exits(const std::string& name, int code, std::string last_line) {
  return reports(name, [&](AttemptReport& report) {
    report.exit = {.code = code, .at = world_.now().time, .wall = world_.now().wall};
    report.last_line = std::move(last_line);
    report.gone = true;
  });
}

Lines Machine::stops(const std::string& name) {
  return reports(name, [&](AttemptReport& report) {
    report.exit = {
        .signal = stop_signals_.at(report.key), .at = world_.now().time, .wall = world_.now().wall};
    report.gone = true;
  });
}

Lines Machine::notifies_ready(const std::string& name) {
  return reports(name, [](AttemptReport& report) { report.notified_ready = true; });
}

Lines Machine::asks_for_time(const std::string& name, Duration duration) {
  return reports(name, [&](AttemptReport& report) {
    report.signs.extended_until = world_.now().time + duration;
  });
}

void Machine::prints(const std::string& name) { keeper(name).signs.output_at = world_.now().time; }

void Machine::beats(const std::string& name) { keeper(name).signs.beat_at = world_.now().time; }

Lines Machine::samples(std::vector<StillRanks> ranks, Duration still_for, Duration longest_wait) {
  return reports("sampler", [&](AttemptReport& report) {
    report.standstill = {world_.now().time - still_for, longest_wait, std::move(ranks)};
  });
}

std::string Machine::sampler() const {
  for (const auto& [key, arguments] : sampler_arguments_) {
    if (keepers_.contains(key) && !keepers_.at(key).gone) return arguments;
  }
  return "";
}

Lines Machine::joins(const std::string& name, std::optional<GroupId> group, std::string task,
                     std::optional<Duration> lease) {
  Member who{.name = name, .lease = lease, .request_id = name};
  if (!lease) who.processes = {{.pid = 7}};
  Lines lines = send(Join{.member = std::move(who), .group = group, .task = std::move(task)});
  if (const Member* joined = core_->find_member(name)) member_ids_[name] = joined->id;
  return lines;
}

void Machine::kill_daemon() { core_.reset(); }

Lines Machine::start_daemon() {
  core_.emplace(Settings{.scratch_root = "/scratch", .program_folder = "/bin", .gpus = gpus_});
  deliver(Restored{store_.snapshot(), fmt::format("boot {}", boots_)});
  return send(Recovered{std::exchange(found_, {})});
}

Lines Machine::restart_daemon() {
  kill_daemon();
  return start_daemon();
}

Lines Machine::reboot() {
  ++boots_;
  keepers_.clear();
  return restart_daemon();
}

Group Machine::stored(int group) { return assemble(store_.load(GroupId(group)).value()); }

void Machine::deliver(Event event) {
  if (!core_) return;
  if (const auto* settings = std::get_if<Reconfigure>(&event)) gpus_ = settings->gpus;
  try {
    const Step step = core_->step(std::move(event), world_.now());
    if (core_->has_changes()) store_.commit(core_->take_changes());
    for (const Effect& effect : step.effects) {
      std::visit(
          [this](const auto& what) {
            if constexpr (requires { this->act(what); }) act(what);
          },
          effect);
    }
  } catch (const Refusal& refusal) {
    EXPECT_FALSE(core_->has_changes()) << "a refusal must change nothing";
    say(fmt::format("refused: {}", refusal.what()));
  }
}

void Machine::say(const std::string& line) { world_.lines_.push_back(prefix_ + line); }

void Machine::act(const Launch& launch) {
  const AttemptKey& key = launch.key;
  const std::string name = name_of(key);
  if (const auto known = keepers_.find(key); known != keepers_.end()) {
    found_.push_back(known->second);
    if (key.role != Role::sampler) say("find " + name);
    return;
  }
  const Now now = world_.now();
  const int pid = 100 + static_cast<int>(keepers_.size());
  AttemptReport& report = keepers_[latest_[name] = key] = {.key = key,
                                                           .pid = pid,
                                                           .started_at = now.time,
                                                           .started_wall = now.wall,
                                                           .keeper = {.pid = pid + 1000},
                                                           .signs = {.started_at = now.time}};
  if (name == "clean-up of TETHER_TMPDIR") {
    report.exit = {.code = 0, .at = now.time};
    report.gone = true;
    return post(report);
  }
  post(report);
  if (key.role == Role::sampler) {
    const std::vector<std::string>& argv = launch.program.value().argv;
    std::string& text = sampler_arguments_[key] =
        fmt::format("{} {} {}", common::format_duration(Duration{std::stoll(argv[1])}),
                    common::format_duration(Duration{std::stoll(argv[2])}), argv[3]);
    for (std::size_t i = 4; i < argv.size(); i += 3) text += " " + argv[i] + " " + argv[i + 1];
    return;
  }
  std::string line = "launch " + name;
  if (key.role == Role::task) {
    if (key.attempt > 1) line += fmt::format(" #{}", key.attempt);
    const auto gpus = core_->find(key.group)->gpus_of(static_cast<TaskIndex>(key.index));
    if (!gpus.empty()) line += fmt::format(" on GPU {}", fmt::join(gpus, ","));
  }
  say(line);
}

void Machine::act(const Stop& stop) {
  AttemptReport& report = keepers_.at(stop.key);
  if (report.gone) return;
  const Time now = world_.now().time;
  if (stop.key.role == Role::sampler) {
    report.exit = {.signal = kSigKill, .at = now};
    report.gone = true;
    return post(report);
  }
  if (!report.stopped_at && !report.exit) {
    report.stopped_at = now;
    report.stopped_with_group = stop.with_group;
  }
  stop_signals_[stop.key] = stop.kill_at <= now ? kSigKill : stop.signal;
  if (stop.kill_at <= now) return say("kill " + name_of(stop.key));
  say(fmt::format(
      "stop {}: {}{}, kill in {}", name_of(stop.key), common::signal_name(stop.signal),
      stop.signal_at > now ? " in " + common::format_duration(stop.signal_at - now) : "",
      common::format_duration(stop.kill_at - now)));
}

void Machine::act(const SendSignal& signal) {
  say(fmt::format("signal {}: {}", name_of(signal.key), common::signal_name(signal.signal)));
}

void Machine::act(const SetPaused& pause) {
  if (pause.paused ? paused_.insert(pause.key).second : paused_.erase(pause.key) > 0) {
    say((pause.paused ? "pause " : "resume ") + name_of(pause.key));
  }
}

void Machine::act(const AllocatePorts& request) {
  PortsAllocated answer{request.group};
  while (answer.ports.size() < request.count) answer.ports.push_back(next_port_++);
  post(std::move(answer));
}

void Machine::act(const ReadMemory& request) {
  post(MemoryRead{request.group, free_memory_, 16ULL << 30});
}

void Machine::act(const Poll& poll) {
  for (const auto& [key, report] : keepers_) {
    if (key.group == poll.group && key.role == Role::task && !report.gone &&
        poll.task.value_or(key.index) == key.index) {
      post(report);
    }
  }
  post(Polled{poll.group, poll.task, world_.now().time});
}

void Machine::act(const ReadGuards& request) {
  say("read the guards of " + name_of(request.member));
}

void Machine::act(const EtcdRequest& request) { world_.etcd(*this, request); }

void Machine::act(const ConfirmPort& request) { post(PortStored{request.group, request.port}); }

void Machine::act(const ConfirmRevision& request) { post(RevisionStored{request.group}); }

void Machine::act(const Ended& ended) {
  const Group& group = *core_->find(ended.group);
  const std::optional<Cause>& cause = group.run.attempt.cause;
  say(fmt::format("{} {}{}", label(group), core::name_of(group.run.state),
                  cause ? ": " + describe(*cause) : ""));
  post(Archived{ended.group});
}

void Machine::act(const Notice& notice) { say("note: " + notice.text); }

void Machine::act(const MemberChanged& changed) {
  const Member* found = core_->find(changed.member);
  if (found == nullptr || !found->stop) return;
  const Duration left = found->stop_by - world_.now().time;
  say(fmt::format("tell {} to leave {}: {}", found->name,
                  left > 0s ? "within " + common::format_duration(left) : "now",
                  describe(*found->stop)));
}

void Machine::act(const LockSettled& settled) {
  const std::string who = name_of(settled.id.member);
  if (settled.fence == 0) return say(who + " waits no longer");
  say(fmt::format("{} gets {}, fence {}", who, core_->locks().find(settled.id)->lock.name,
                  settled.fence));
}

std::string Machine::name_of(const AttemptKey& key) const {
  const Group& group = *core_->find(key.group);
  if (key.role == Role::stacks) return "stacks";
  if (key.role == Role::report) return "report";
  if (key.role == Role::etcd) return key.attempt == 1 ? "etcd" : "removal of etcd";
  if (key.role == Role::sampler) return "sampler";
  if (key.role == Role::watcher) return "watcher of " + group.run.watchers->at(key.index).task;
  if (key.role == Role::cleanup) {
    return "clean-up of " + group.resources->all.at(ResourceId{key.index}).name;
  }
  return (key.role == Role::probe ? "probe of " : "") +
         group.task_name(static_cast<TaskIndex>(key.index));
}

std::string Machine::name_of(MemberId id) const {
  for (const auto& [name, known] : member_ids_) {
    if (known == id) return name;
  }
  return "an unknown member";
}

}  // namespace tether::core

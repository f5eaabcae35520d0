#include "tests/sim/sharing.h"

#include <algorithm>

#include "tests/sim/outcomes.h"

namespace tether::sim {
namespace {

void check_dependencies(Machine& machine, const core::Group& group, core::TaskIndex task) {
  for (const std::string& name : group.spec_of(task).after) {
    machine.world.count("dependency");
    for (const core::TaskIndex other : group.select(name)) {
      if (group.tasks[other].is_removed) continue;
      const Attempt& attempt = machine.keepers.attempt(group.key_of(other));
      const bool has_succeeded =
          !attempt.is_alive() && attempt.record.exit && attempt.record.exit->code == 0;
      require(group.spec_of(other).is_service() ? attempt.runs > 0
                                                : has_succeeded || attempt.unkillable,
              "a task starts after what it needs", group);
    }
  }
}

void check_delay(Machine& machine, const core::Group& group) {
  const auto delay = machine.delays.find(group.spec.request_id);
  if (delay == machine.delays.end()) return;
  machine.world.count("delayed start");
  require(machine.world.now().wall >= group.run.created_at + delay->second,
          "a group starts no sooner than its delay allows", group);
}

void check_slots(Machine& machine, const core::Core& core, const core::Group& group) {
  if (group.run.placement->queue.empty()) return;
  machine.world.count("start in a queue");
  std::set<core::GroupId> running{group.id()};
  for (const core::AttemptKey& key : machine.keepers.alive()) {
    const core::Group* other = core.find(key.group);
    if (key.role == core::Role::task && other != nullptr &&
        other->run.placement->queue == group.run.placement->queue &&
        !machine.keepers.attempt(key).unkillable) {
      running.insert(key.group);
    }
  }
  // The workload only ever adds slots.
  require(running.size() <= core.queues().at(group.run.placement->queue).slots,
          "a queue keeps to its slots", group);
}

bool conflict(const core::Lock& a, const core::Lock& b) {
  const std::string first = a.name + "/";
  const std::string second = b.name + "/";
  return a.id.member != b.id.member && (a.is_write || b.is_write) &&
         (first.starts_with(second) || second.starts_with(first));
}

}  // namespace

void check_start(Machine& machine, const core::Core& core, const core::Group& group,
                 core::TaskIndex task) {
  check_dependencies(machine, group, task);
  check_delay(machine, group);
  check_slots(machine, core, group);
  if (group.attempt(task).number > 1) machine.world.count("restart");
  const std::vector<std::string> devices = group.gpus_of(task);
  if (!devices.empty()) machine.world.count("start on a GPU");
  std::uint32_t others_at_work = 0;
  for (const core::AttemptKey& key : machine.keepers.alive()) {
    if (key.role != core::Role::task) continue;
    require(key.group != group.id() || key.index != task, "an attempt starts when the last is gone",
            group);
    // A new daemon does not know of a process that the last one gave up on.
    const core::Group* other = core.find(key.group);
    if (other == nullptr || machine.keepers.attempt(key).unkillable) continue;
    if (other == &group && !group.spec_of(key.index).is_service()) ++others_at_work;
    for (const std::string& device : other->gpus_of(key.index)) {
      require(std::ranges::count(devices, device) == 0, "a GPU has one task at a time", group);
    }
  }
  const std::uint32_t most = group.spec_of(task).is_service() ? 0 : group.spec.max_parallel;
  require(most == 0 || others_at_work < most, "no more run at once than -j allows", group);
}

void Holders::on_granted(const core::Lock& lock, int pid) {
  if (!machine_.processes.contains(pid) || held_.contains(lock.id)) return;
  machine_.world.count("granted lock");
  for (const auto& [id, other] : held_) {
    if (machine_.processes.contains(other.second) && conflict(lock, other.first)) {
      throw Violation{"a lock excludes", lock.name + " and " + other.first.name};
    }
  }
  if (lock.is_write && lock.fence <= std::exchange(last_fences_[lock.name], lock.fence)) {
    throw Violation{"fences only rise", lock.name};
  }
  held_[lock.id] = {lock, pid};
}

std::optional<core::LockId> Holders::let_go(core::MemberId member) {
  const auto found = held_.lower_bound({member});
  if (found == held_.end() || found->first.member != member) return std::nullopt;
  return held_.extract(found).key();
}

}  // namespace tether::sim

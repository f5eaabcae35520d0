#include "tests/sim/revisions.h"

#include <algorithm>

#include "tests/sim/describe.h"

namespace tether::sim {

void RevisionChecks::on_acknowledged(core::GroupId id, std::uint32_t revision) {
  acknowledged_[id] = std::max(acknowledged_[id], revision);
}

void RevisionChecks::on_daemon_start() {
  ports_.clear();
  for (const auto& [id, revision] : acknowledged_) {
    const std::optional<core::StoredGroup> stored = machine_.disk.store().load(id);
    const core::GroupRun::Revisions known =
        stored ? stored->run.revisions : core::GroupRun::Revisions{};
    if (known.latest < revision) throw Violation{"a revision is never lost", describe(id)};
  }
  for (const core::StoredGroup& group : machine_.disk.store().snapshot().live_groups) {
    if (group.run.revisions.settled < group.run.revisions.latest) {
      machine_.world.count("revision that outlasts its daemon");
    }
  }
}

void RevisionChecks::on_launch(const core::Group& group, const core::Launch& launch) {
  if (launch.recovered && programs_.contains(launch.key)) return;
  programs_[launch.key] = launch.program->argv[0];
  const std::uint32_t revision = group.spec_of(launch.key.index).in_group.revision;
  require(!group.tasks[launch.key.index].is_removed, "a removed task never starts", group);
  if (launch.recovered || revision == 0 || revision < group.run.revisions.latest) return;
  machine_.world.count("start after a revision");
  for (const core::AttemptKey& key : machine_.keepers.alive()) {
    if (key.group != group.id() || key.role != core::Role::task) continue;
    require(!group.attempt(key.index).outgoing || machine_.keepers.attempt(key).unkillable,
            "a revision starts nothing until what it stops is gone", group);
  }
}

void RevisionChecks::check(const core::Group& group, const Interrupts& interrupts) {
  check_ports(group);
  for (const core::TaskIndex task : group.active) {
    const core::AttemptKey key = group.key_of(task);
    const core::TaskAttempt& attempt = group.attempt(task);
    const auto program = programs_.find(key);
    if (program == programs_.end()) continue;
    if (group.tasks[task].is_removed) once_removed_.insert(key);
    const bool is_outdated =
        once_removed_.contains(key) || program->second != group.spec_of(task).command[0];
    require(attempt.outgoing || (!group.tasks[task].is_removed &&
                                 program->second == group.spec_of(task).command[0]),
            "a revision stops all that is outdated", group);
    require(!attempt.outgoing || is_outdated, "a revision touches no other task", group);
    require(!attempt.outgoing || group.run.revisions.settled < group.run.revisions.latest,
            "a revision lasts until what it stops is gone", group);
    require(!attempt.outgoing || group.tasks[task].is_removed || !attempt.restart.interrupted ||
                interrupts.first || group.run.restarts.ruled_out,
            "a task that has changed starts again", group);
  }
}

void RevisionChecks::check_ports(const core::Group& group) {
  std::map<std::string, int> now;
  for (std::size_t i = 0; i < std::min(group.spec.free_ports.size(), group.run.ports.size()); ++i) {
    now[group.spec.free_ports[i]] = group.run.ports[i];
  }
  for (const auto& [name, port] : std::exchange(ports_[group.id()], now)) {
    require(port == 0 || !now.contains(name) || now[name] == port, "a free port keeps its number",
            group);
  }
}

}  // namespace tether::sim

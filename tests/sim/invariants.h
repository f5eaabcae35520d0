// What must hold whatever happens. Each call throws Violation if something does not.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/core/core.h"
#include "tests/sim/machine.h"
#include "tests/sim/outcomes.h"
#include "tests/sim/revisions.h"
#include "tests/sim/sharing.h"

namespace tether::sim {

class Invariants {
 public:
  explicit Invariants(Machine& machine) : machine_(machine) {}

  void on_daemon_start();
  void on_power_cut();
  void before_step(const core::Core& core, const core::Event& event);
  void after_step(const core::Core& core, const std::vector<core::Effect>& effects);
  void on_launch_sent(const core::Core& core, const core::Launch& launch) const;
  void on_commit(const core::Core& core, const core::Changes& changes);

  // A client has been answered. A promise to an attached one ends with a power cut, as it does.
  void on_submitted(const core::Submit& request, core::GroupId id);
  void on_task_added(const core::AddTask& request);
  void on_items_added(core::GroupId id, std::uint64_t count) const;

  Holders& holders() { return holders_; }
  RevisionChecks& revisions() { return revisions_; }

  // Faults have stopped, and nothing is left to happen.
  void at_end(const core::Core& core);

 private:
  // The last known state of each attempt of a group and of a task.
  struct Ledger {
    std::map<std::pair<core::GroupId, std::uint32_t>, core::GroupState> groups;
    std::map<core::AttemptKey, core::TaskState> tasks;
    std::set<core::GroupId> revised;

    // True if that is news.
    bool enter(const core::GroupRun& run);
    bool enter(const core::AttemptKey& key, const core::Task& task);
    void enter(const core::Changes& changes);
    bool has_stopped(const core::GroupRun& run) const;
  };
  struct Promise {
    core::GroupId group{};
    bool attached = false;
  };

  void check_group(const core::Core& core, const core::Group& group);
  void check_promises() const;
  void check_events() const;

  Machine& machine_;
  Holders holders_{machine_};
  RevisionChecks revisions_{machine_};
  Ledger stored_;
  std::map<std::string, Promise> submitted_;  // By request id, as is the next.
  std::map<std::string, core::GroupId> added_;
  std::map<core::GroupId, Interrupts> interrupts_;

  // Of this daemon.
  Ledger seen_;
  std::set<core::AttemptKey> launched_;
  std::optional<core::WallTime> recovered_at_;
};

}  // namespace tether::sim

// What `apply` and `scale` promise. Each check throws Violation.
#pragma once

#include <map>
#include <set>
#include <string>

#include "daemon/core/core.h"
#include "tests/sim/machine.h"
#include "tests/sim/outcomes.h"

namespace tether::sim {

// The workload gives a task a new program whenever it changes anything of it but its replicas.
class RevisionChecks {
 public:
  explicit RevisionChecks(Machine& machine) : machine_(machine) {}

  // The client of that revision has been answered.
  void on_acknowledged(core::GroupId id, std::uint32_t revision);
  void on_daemon_start();
  void on_launch(const core::Group& group, const core::Launch& launch);
  // After each step.
  void check(const core::Group& group, const Interrupts& interrupts);

 private:
  void check_ports(const core::Group& group);

  Machine& machine_;
  std::map<core::GroupId, std::uint32_t> acknowledged_;
  std::map<core::AttemptKey, std::string> programs_;
  std::set<core::AttemptKey> once_removed_;
  std::map<core::GroupId, std::map<std::string, int>> ports_;  // As this daemon has shown them.
};

}  // namespace tether::sim

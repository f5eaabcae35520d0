// The invariants about what tasks and members wait for: each other, slots, GPUs and locks.
#pragma once

#include "daemon/core/core.h"
#include "tests/sim/machine.h"

namespace tether::sim {

// After the step that has launched a task for the first time.
void check_start(Machine& machine, const core::Core& core, const core::Group& group,
                 core::TaskIndex task);

// The locks as their holders know them, whatever has become of the daemons that granted them.
class Holders {
 public:
  explicit Holders(Machine& machine) : machine_(machine) {}

  void on_granted(const core::Lock& lock, int pid);
  // A lock that this member holds, which it gives up from now on.
  std::optional<core::LockId> let_go(core::MemberId member);

 private:
  Machine& machine_;
  std::map<core::LockId, std::pair<core::Lock, int>> held_;
  std::map<std::string, std::uint64_t> last_fences_;  // Of the writers of each name.
};

}  // namespace tether::sim

#pragma once

#include "common/fd.h"
#include "common/os/cgroup.h"
#include "daemon/keeper/formats/keeper.pb.h"

namespace tether::keeper {

// A task's own cgroup. With an empty folder there is none: the task then stays in the keeper's
// cgroup, whose count of kills for lack of memory is all that is looked at.
class Confinement {
 public:
  // Finds the cgroup that tasks inherit, once for all keepers that the caller forks.
  static void look_around();

  explicit Confinement(std::string folder);

  // Makes it. A process enters by writing "0" to the result. Throws SpawnError.
  common::Fd make(const Launch::Cgroup& limits) const;
  // Sets the report's figures to the kernel's, which include processes that nobody waited for.
  void account(Report& report) const;
  void kill_all() const;
  // For when its processes are gone.
  void remove() const;

 private:
  os::Cgroup cgroup_;
  std::optional<std::uint64_t> shared_kills_before_;
};

}  // namespace tether::keeper

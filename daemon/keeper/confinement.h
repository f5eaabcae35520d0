#pragma once

#include "common/fd.h"
#include "common/os/cgroup.h"
#include "daemon/keeper/formats/keeper.pb.h"

namespace tether::keeper {

// A task's own cgroup. With an empty folder there is none, and nothing here does anything.
class Confinement {
 public:
  explicit Confinement(std::string folder) : cgroup_{std::move(folder)} {}

  // Makes it. A process enters by writing "0" to the result. Throws SpawnError.
  common::Fd make(const Launch::Cgroup& limits) const;
  // Sets the report's figures to the kernel's, which include processes that nobody waited for.
  void account(Report& report) const;
  void kill_all() const;
  // For when its processes are gone.
  void remove() const;

 private:
  os::Cgroup cgroup_;
};

}  // namespace tether::keeper

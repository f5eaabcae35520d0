#pragma once

#include <string>
#include <vector>

namespace tether::runtime {

// The delegated cgroup v2 subtree, if any, in which each task gets a cgroup.
class Cgroups {
 public:
  // Takes over `setting`: a folder, or a path that starts at the daemon's own cgroup. If it is
  // empty or will not do, there is no subtree.
  explicit Cgroups(const std::string& setting);

  // Why tasks cannot have all limits, and what to do about it. Empty if they can.
  const std::string& no_limits() const { return no_limits_; }
  // Those of "memory", "pids" and "cpu" that can be used.
  const std::vector<std::string>& controllers() const { return controllers_; }
  // The folder for the cgroup of that name. Empty if there is no subtree.
  std::string folder_for(const std::string& name) const;
  // Moves a child out of the daemon's own cgroup, which a service manager empties at a restart.
  void move_to_keepers(int pid) const;

 private:
  void take_over(const std::string& setting);

  std::string root_;
  std::string no_limits_;
  std::vector<std::string> controllers_;
};

}  // namespace tether::runtime

// Which CPUs are near each other and near a device, as sysfs tells it.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace tether::numa {

using Cpus = std::set<unsigned>;

// Its methods throw std::runtime_error.
class Topology {
 public:
  // It knows only of the CPUs in `allowed`.
  explicit Topology(Cpus allowed, std::string sysfs = "/sys");

  // The NUMA node of the device at a PCI address such as 0000:3b:00.0.
  unsigned node_of_device(const std::string& address) const;
  // A NUMA node for each of so many ranks: equal shares, and neighbours together.
  std::vector<unsigned> spread(unsigned ranks) const;

  // `nodes` has the NUMA node of each rank. The modes are those of TaskSpec.numa_binding.
  Cpus cpus_for(const std::string& mode, const std::vector<unsigned>& nodes, unsigned rank) const;

 private:
  std::string read(const std::string& path) const;
  std::string read_of_cpu(unsigned cpu, const std::string& file) const;
  Cpus cpus_of_node(unsigned node) const;
  std::vector<Cpus> cores_in(const Cpus& cpus) const;
  std::vector<Cpus> core_complexes_in(const Cpus& cpus) const;

  const Cpus allowed_;
  const std::string sysfs_;
};

}  // namespace tether::numa

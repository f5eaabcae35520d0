#include "daemon/helpers/bind/topology.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <fstream>

#include "tests/common/scratch.h"

namespace tether::numa {
namespace {

// Two sockets of two NUMA nodes. A node has four cores, of which each two share a cache. Core N has
// the CPUs N and N + 16. Node 4 has only memory.
class Machine : public testing::Test {
 protected:
  Machine() {
    write("devices/system/node/online", "0-4");
    write("devices/system/node/node4/cpulist", "");
    for (unsigned node = 0; node < 4; ++node) {
      write(fmt::format("devices/system/node/node{}/cpulist", node), cores(4 * node, 4));
    }
    for (unsigned cpu = 0; cpu < 32; ++cpu) {
      const std::string folder = fmt::format("devices/system/cpu/cpu{}/", cpu);
      const unsigned core = cpu % 16;
      write(folder + "topology/physical_package_id", std::to_string(core / 8));
      write(folder + "topology/thread_siblings_list", cores(core, 1));
      write(folder + "cache/index0/shared_cpu_list", cores(core, 1));
      write(folder + "cache/index1/shared_cpu_list", cores(core / 2 * 2, 2));
      all_.insert(cpu);
    }
  }

  static std::string cores(unsigned first, unsigned count) {
    return fmt::format("{}-{},{}-{}", first, first + count - 1, first + 16, first + count + 15);
  }
  void write(const std::string& name, const std::string& text) const {
    const std::filesystem::path path = folder_.path() + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream{path} << text << "\n";
  }
  Topology whole() const { return Topology{all_, folder_.path()}; }
  Topology part(Cpus allowed) const { return Topology{std::move(allowed), folder_.path()}; }

 private:
  test::ScratchFolder folder_;
  Cpus all_;
};

TEST_F(Machine, ARankGetsTheNodeOrTheSocketOfItsGpu) {
  EXPECT_EQ(whole().cpus_for("node", {0, 3}, 1), (Cpus{12, 13, 14, 15, 28, 29, 30, 31}));
  EXPECT_EQ(part({0, 7, 8, 15, 31}).cpus_for("socket", {0, 3}, 1), (Cpus{8, 15, 31}));
}

TEST_F(Machine, ExclusiveSharesAreWholeCores) {
  const std::vector<unsigned> nodes{1, 0, 1, 1};
  EXPECT_EQ(whole().cpus_for("exclusive", nodes, 0), (Cpus{4, 5, 20, 21}));
  EXPECT_EQ(whole().cpus_for("exclusive", nodes, 2), (Cpus{6, 22}));
  EXPECT_EQ(whole().cpus_for("exclusive", nodes, 3), (Cpus{7, 23}));
  EXPECT_THROW(part({4, 5, 20}).cpus_for("exclusive", nodes, 0), std::runtime_error);
}

TEST_F(Machine, CoreComplexesGoRoundWithTheLargestFirst) {
  const Topology topology = part({1, 2, 3});
  EXPECT_EQ(topology.cpus_for("core-complex", {0, 0, 0}, 0), (Cpus{2, 3}));
  EXPECT_EQ(topology.cpus_for("core-complex", {0, 0, 0}, 1), (Cpus{1}));
  EXPECT_EQ(topology.cpus_for("core-complex", {0, 0, 0}, 2), (Cpus{2, 3}));
}

TEST_F(Machine, RanksWithoutGpusAreSpreadOverTheNodesThatTheyMayUse) {
  EXPECT_EQ(whole().spread(2), (std::vector<unsigned>{0, 2}));
  EXPECT_EQ(part({4, 12}).spread(4), (std::vector<unsigned>{1, 1, 3, 3}));
}

TEST_F(Machine, ADeviceHasANode) {
  write("bus/pci/devices/0000:3b:00.0/numa_node", "2");
  write("bus/pci/devices/0000:3c:00.0/numa_node", "-1");
  EXPECT_EQ(whole().node_of_device("0000:3b:00.0"), 2U);
  EXPECT_EQ(whole().node_of_device("0000:3c:00.0"), 0U);
  EXPECT_THROW(part({0}).cpus_for("node", {2}, 0), std::runtime_error);
}

}  // namespace
}  // namespace tether::numa

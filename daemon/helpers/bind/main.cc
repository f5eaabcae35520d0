// tether-bind MODE GPUS CMD...: moves to the CPUs near this rank's GPU, and becomes CMD. Each rank
// has GPUS of the visible devices, in the order of $LOCAL_RANK.

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <sstream>
#include <stdexcept>

#include "common/fd.h"
#include "common/gpus/devices.h"
#include "common/gpus/visible_gpus.h"
#include "common/parse_number.h"
#include "common/spawn.h"
#include "common/text.h"
#include "common/variables.h"
#include "daemon/helpers/bind/topology.h"

namespace tether::numa {
namespace {

constexpr unsigned kMostCpus = 8192;
using CpuMask = std::array<cpu_set_t, kMostCpus / CPU_SETSIZE>;

Cpus allowed_cpus() {
  CpuMask mask{};
  if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0) {
    common::throw_errno("cannot tell which CPUs it may use");
  }
  Cpus cpus;
  for (unsigned cpu = 0; cpu < kMostCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.insert(cpu);
  }
  return cpus;
}

void move_to(const Cpus& cpus) {
  CpuMask mask{};
  for (const unsigned cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  if (::sched_setaffinity(0, sizeof mask, mask.data()) != 0) {
    common::throw_errno("cannot move to its CPUs");
  }
}

// `listing` has lines such as "0, GPU-5c3a…, 00000000:3B:00.0". `gpu` is an index, or the start of
// a UUID.
std::string pci_address_of(const std::string& gpu, const std::string& listing) {
  constexpr std::size_t kAddressSize = sizeof "0000:3b:00.0" - 1;
  std::istringstream words{listing};
  for (std::string index, uuid, address; words >> index >> uuid >> address;) {
    if (index != gpu + "," && !uuid.starts_with(gpu)) continue;
    std::ranges::transform(address, address.begin(),
                           [](unsigned char c) { return std::tolower(c); });
    return address.substr(address.size() - std::min(address.size(), kAddressSize));
  }
  throw std::runtime_error("nvidia-smi lists no GPU " + common::in_quotes(gpu));
}

unsigned number_in_variable(const char* name, unsigned otherwise) {
  return common::parse_number<std::uint16_t>(common::variable(name)).value_or(otherwise);
}

// The NUMA node of each rank's first GPU. Without GPUs, the ranks are spread over the nodes.
std::vector<unsigned> nodes_of_ranks(const Topology& topology, unsigned rank, unsigned gpus_each) {
  const std::vector<std::string> gpus = common::usable_gpus();
  if (gpus.empty()) {
    return topology.spread(std::max(number_in_variable("LOCAL_WORLD_SIZE", 1), rank + 1));
  }
  if (rank * gpus_each >= gpus.size()) {
    throw std::runtime_error(fmt::format("there is no GPU for local rank {}", rank));
  }
  const std::optional<std::string> listing = common::output_of(
      {"nvidia-smi", "--query-gpu=index,uuid,pci.bus_id", "--format=csv,noheader"});
  if (!listing)
    throw std::runtime_error("nvidia-smi, which tells where the GPUs are, cannot be run");
  std::vector<unsigned> nodes;
  for (std::size_t gpu = 0; gpu < gpus.size(); gpu += gpus_each) {
    nodes.push_back(topology.node_of_device(pci_address_of(gpus[gpu], *listing)));
  }
  return nodes;
}

}  // namespace
}  // namespace tether::numa

int main(int argc, char** argv) {
  using namespace tether;
  try {
    const unsigned gpus_each = argc > 3 ? common::parse_number<unsigned>(argv[2]).value_or(0) : 0;
    if (gpus_each == 0) throw std::runtime_error("tether-bind is run by tetherd, not by hand");
    const numa::Topology topology{numa::allowed_cpus()};
    const unsigned rank = numa::number_in_variable("LOCAL_RANK", 0);
    numa::move_to(
        topology.cpus_for(argv[1], numa::nodes_of_ranks(topology, rank, gpus_each), rank));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: NUMA binding: %s\n", error.what());
    return 126;
  }
  ::execvp(argv[3], argv + 3);
  const int error = errno;
  std::fprintf(stderr, "error: cannot run %s: %s\n", common::in_quotes(argv[3]).c_str(),
               common::error_text(error).c_str());
  return error == ENOENT ? 127 : 126;
}

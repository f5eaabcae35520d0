#include "daemon/helpers/bind/topology.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <sstream>
#include <stdexcept>

#include "common/fd.h"

namespace tether::numa {
namespace {

// Reads a list such as "0-3,8".
std::set<unsigned> numbers_in(const std::string& list) {
  std::set<unsigned> numbers;
  std::istringstream text{list};
  for (unsigned first = 0; text >> first; text.ignore()) {
    unsigned last = first;
    if (text.peek() == '-') text.ignore() >> last;
    while (first <= last) numbers.insert(first++);
  }
  return numbers;
}

// Parts the CPUs by what `name_of` gives for each. The parts are in the order of their first CPUs.
template <typename NameOf>
std::vector<Cpus> parts_of(const Cpus& cpus, NameOf name_of) {
  std::vector<Cpus> parts;
  std::map<std::string, std::size_t> places;
  for (const unsigned cpu : cpus) {
    const auto [place, is_new] = places.emplace(name_of(cpu), parts.size());
    if (is_new) parts.emplace_back();
    parts[place->second].insert(cpu);
  }
  return parts;
}

}  // namespace

Topology::Topology(Cpus allowed, std::string sysfs)
    : allowed_(std::move(allowed)), sysfs_(std::move(sysfs)) {}

std::string Topology::read(const std::string& path) const {
  std::optional<std::string> text = common::read_file(sysfs_ + path);
  if (!text) common::throw_errno("cannot read " + sysfs_ + path);
  return std::move(*text);
}

std::string Topology::read_of_cpu(unsigned cpu, const std::string& file) const {
  return read(fmt::format("/devices/system/cpu/cpu{}/{}", cpu, file));
}

// A machine with one node gives -1.
unsigned Topology::node_of_device(const std::string& address) const {
  const std::string text = read("/bus/pci/devices/" + address + "/numa_node");
  return std::max(std::strtol(text.c_str(), nullptr, 10), 0L);
}

Cpus Topology::cpus_of_node(unsigned node) const {
  Cpus cpus = numbers_in(read(fmt::format("/devices/system/node/node{}/cpulist", node)));
  std::erase_if(cpus, [&](unsigned cpu) { return !allowed_.contains(cpu); });
  return cpus;
}

std::vector<unsigned> Topology::spread(unsigned ranks) const {
  std::vector<unsigned> usable;
  for (const unsigned node : numbers_in(read("/devices/system/node/online"))) {
    if (!cpus_of_node(node).empty()) usable.push_back(node);
  }
  if (usable.empty()) throw std::runtime_error("no NUMA node has a CPU that this task may use");
  std::vector<unsigned> nodes(ranks);
  for (unsigned rank = 0; rank < ranks; ++rank) nodes[rank] = usable[rank * usable.size() / ranks];
  return nodes;
}

std::vector<Cpus> Topology::cores_in(const Cpus& cpus) const {
  return parts_of(cpus,
                  [&](unsigned cpu) { return read_of_cpu(cpu, "topology/thread_siblings_list"); });
}

// Those that share the last cache, which the kernel lists last. The largest come first.
std::vector<Cpus> Topology::core_complexes_in(const Cpus& cpus) const {
  std::vector<Cpus> complexes = parts_of(cpus, [&](unsigned cpu) {
    std::string sharers;
    for (int index = 0;; ++index) {
      const std::optional<std::string> list = common::read_file(fmt::format(
          "{}/devices/system/cpu/cpu{}/cache/index{}/shared_cpu_list", sysfs_, cpu, index));
      if (!list) return sharers;
      sharers = *list;
    }
  });
  std::ranges::stable_sort(complexes, std::greater{}, &Cpus::size);
  return complexes;
}

Cpus Topology::cpus_for(const std::string& mode, const std::vector<unsigned>& nodes,
                        unsigned rank) const {
  const unsigned node = nodes.at(rank);
  Cpus cpus = cpus_of_node(node);
  if (cpus.empty()) {
    throw std::runtime_error(
        fmt::format("its GPU is on NUMA node {}, of which it may use no CPU", node));
  }
  if (mode == "node") return cpus;
  if (mode == "socket") {
    const auto socket_of = [&](unsigned cpu) {
      return read_of_cpu(cpu, "topology/physical_package_id");
    };
    const std::string socket = socket_of(*cpus.begin());
    cpus = allowed_;
    std::erase_if(cpus, [&](unsigned cpu) { return socket_of(cpu) != socket; });
    return cpus;
  }
  const std::size_t sharers = std::ranges::count(nodes, node);
  const std::size_t place = std::count(nodes.begin(), nodes.begin() + rank, node);
  if (mode == "core-complex") {
    const std::vector<Cpus> complexes = core_complexes_in(cpus);
    return complexes[place % complexes.size()];
  }
  const std::vector<Cpus> cores = cores_in(cpus);
  if (cores.size() < sharers) {
    throw std::runtime_error(
        fmt::format("{} ranks share NUMA node {}, and may use only {} of its cores; use the mode "
                    "\"node\"",
                    sharers, node, cores.size()));
  }
  // The first ranks get a core more, if some are left over.
  const auto start_of = [&](std::size_t at) {
    return at * (cores.size() / sharers) + std::min(at, cores.size() % sharers);
  };
  cpus.clear();
  for (std::size_t core = start_of(place); core < start_of(place + 1); ++core) {
    cpus.insert(cores[core].begin(), cores[core].end());
  }
  return cpus;
}

}  // namespace tether::numa

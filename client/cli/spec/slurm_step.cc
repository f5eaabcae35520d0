#include "client/cli/spec/slurm_step.h"

#include <fmt/format.h>
#include <netdb.h>

#include <cstdint>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

#include "common/spawn.h"
#include "common/text.h"
#include "common/variables.h"

namespace tether::cli {
namespace {

bool is_host_name(const std::string& name) {
  addrinfo* found = nullptr;
  if (::getaddrinfo(name.c_str(), nullptr, nullptr, &found) != 0) return false;
  ::freeaddrinfo(found);
  return true;
}

// A node's name is nearly always its host name, which spares Slurm's controller a question from
// every node.
std::string address_of_slurm_node(const std::string& node) {
  if (is_host_name(node)) return node;
  std::istringstream words{common::output_of({"scontrol", "show", "node", node}).value_or("")};
  for (std::string word; words >> word;) {
    if (!word.starts_with("NodeAddr=")) continue;
    word.erase(0, word.find('=') + 1);
    return word.find(':') == std::string::npos ? word : "[" + word + "]";
  }
  throw std::runtime_error("--rendezvous auto: " + common::in_quotes(node) +
                           " is no host name, and scontrol gives no address for that node; write "
                           "--rendezvous HOST:PORT");
}

// Below the ports of outgoing connections, and below those that tether hands to tasks. Steps that
// run at the same time get different ones, unless their numbers are far apart.
std::uint64_t port_of_slurm_step() {
  constexpr std::uint64_t kFirst = 10300;
  constexpr std::uint64_t kCount = 4691;  // A prime.
  const auto number = [](const char* name) {
    return std::strtoull(common::variable(name).c_str(), nullptr, 10);
  };
  if (const std::uint64_t reserved = number("SLURM_STEP_RESV_PORTS")) return reserved;
  return kFirst + (number("SLURM_JOB_ID") * 67 + number("SLURM_STEP_ID")) % kCount;
}

}  // namespace

std::string first_slurm_node(std::string_view list) {
  std::string name;
  while (!list.empty() && list[0] != ',') {
    const std::size_t close = list.find(']');
    if (list[0] == '[' && close != std::string_view::npos) {
      name += list.substr(1, list.find_first_of("-,]") - 1);
      list.remove_prefix(close + 1);
    } else {
      name += list[0];
      list.remove_prefix(1);
    }
  }
  return name;
}

std::string slurm_meeting_place(const std::string& node) {
  return fmt::format("{}:{}", address_of_slurm_node(node), port_of_slurm_step());
}

}  // namespace tether::cli

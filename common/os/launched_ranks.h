// Finds the ranks that a launcher has started, by the variables that it gave them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "common/os/process.h"

namespace tether::os {

// `processes` has each parent before its children, and so has each list in the result, whose key is
// the rank. The launcher's own processes are in none. Empty if no launcher is at work.
//
// The ranks that torch.multiprocessing starts have no variables. They are known by the threads of
// their process group, and numbered in the order of their starts.
std::map<std::uint32_t, std::vector<Process>> launched_ranks(const std::vector<Process>& processes);

// The rank that this process's own variables give it, if any do.
std::optional<std::uint32_t> rank_in_variables(pid_t pid);

}  // namespace tether::os

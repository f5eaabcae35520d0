// Finds the ranks that a launcher has started, by the variables that it gave them.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "common/os/process.h"

namespace tether::os {

// `processes` has each parent before its children, and so has each list in the result, whose key is
// the rank. The launcher's own processes are in none. Empty if no launcher is at work.
std::map<std::uint32_t, std::vector<Process>> launched_ranks(const std::vector<Process>& processes);

}  // namespace tether::os

#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "daemon/helpers/stacks/compare.h"

namespace tether::stacks {

inline constexpr std::size_t kLargestOutput = 8 << 20;

// A tether.v1.Stacks in proto3's JSON, on one line. To stay within kLargestOutput it leaves out
// threads and processes of the later groups, and says so.
std::string to_json(const std::vector<StackGroup>& groups, std::vector<std::string> notes);

}  // namespace tether::stacks

// This process's environment variables.
#pragma once

#include <string>
#include <vector>

namespace tether::common {

// The variable's value. Empty if it is not set.
std::string variable(const char* name);

// The entries of $PATH that are not empty, in order.
std::vector<std::string> path_folders();

}  // namespace tether::common

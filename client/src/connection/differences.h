// What tasks get from their daemon although the caller has something else.
#pragma once

#include <string>
#include <vector>

namespace tether::detail {

// A warning for each such thing, about the daemon at the other end of a Unix socket. A daemon that
// was `named` by its address is the caller's choice, wherever in Slurm it runs.
std::vector<std::string> daemon_differences(int socket, bool named);

}  // namespace tether::detail

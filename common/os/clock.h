#pragma once

#include <chrono>
#include <string>

namespace tether::os {

// Time since boot, less any time suspended. All processes of one boot agree on it.
std::chrono::nanoseconds monotonic_now();

// Time since 1970. For showing only: no deadline depends on it.
std::chrono::nanoseconds wall_now();

// Differs after every restart of the machine.
const std::string& boot_id();

}  // namespace tether::os

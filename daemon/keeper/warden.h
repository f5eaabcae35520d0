#pragma once

#include <string>
#include <vector>

#include "common/fd.h"

namespace tether::keeper {

// What a daemon writes to its warden's pipe: whether it must come back if it dies now.
inline constexpr char kNeeded = '1';
inline constexpr char kNotNeeded = '0';

// Starts `command` each time that the daemon at the other end of `pipe` dies while it is needed.
// The new daemon gets a new pipe as its descriptor 3. The warden is no subreaper, and so never
// adopts anything. All signals must be blocked.
void run_warden(common::Fd pipe, const std::vector<std::string>& command);

}  // namespace tether::keeper

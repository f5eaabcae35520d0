// --pid: looking at processes that tether has not started. No daemon and no home are involved.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "client/cli/args/command.h"
#include "tether/profile.h"
#include "tether/stacks.h"

namespace tether::cli {

Option pid_option();

// The pids that --pid and the operands give. Without --pid there are none, and there is one
// operand, the TARGET. Throws UsageError.
std::vector<pid_t> pids_or_target(const Invocation& invocation, const std::string& command);

// A launcher's pid stands for its ranks. Each is named by its pid and, if it has one, its rank:
// "4242:rank.1". These throw std::runtime_error.
Stacks stacks_of(const std::vector<pid_t>& pids);
Profile profile_of(const std::vector<pid_t>& pids, Duration duration);

}  // namespace tether::cli

// The option --wait-ready of `submit`, `apply`, `restart` and `scale`.
#pragma once

#include "client/cli/args/command.h"

namespace tether::cli {

Option wait_ready_option();

// With --wait-ready, waits for the target's services, and says why if they do not become ready.
// Returns the exit code.
int wait_if_asked(const Invocation& invocation, const Target& target);

}  // namespace tether::cli

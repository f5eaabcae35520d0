// How a command that stays in the foreground treats the signals that it gets.
#pragma once

#include <csignal>

#include "common/fd.h"

namespace tether::cli {

// Blocks SIGPIPE and those of `signals` that are not ignored, and returns the descriptor that they
// arrive at. Any other thread must have them blocked already.
common::Fd take_over_signals(sigset_t signals);

// Raises `signal` with its default action. If that is to stop, returns once we are continued.
void take_default_action(int signal);

}  // namespace tether::cli

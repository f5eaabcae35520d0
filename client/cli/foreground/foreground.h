// Makes a group behave as if it were this process: its output, input, signals and exit are passed
// on.
#pragma once

#include <string>

#include "client/cli/foreground/output_choice.h"
#include "tether/client.h"

namespace tether::cli {

struct ForegroundOptions {
  std::string parent;  // As in SubmitOptions.
  bool raw = false;
  OutputChoice choice;
  bool quiet = false;
  bool json = false;
  bool stop_daemon = false;  // The daemon is private, so stop it at the end.
  std::string requeued_job;  // The Slurm job to requeue if Slurm cuts the run short.
  std::string beside;        // A target. The spec's only task then goes to Client::exec.
};

// Submits the group and exits as it ends. The process must have no other thread yet, so `client`
// must not have been used.
[[noreturn]] void run_in_foreground(const Client& client, GroupSpec spec,
                                    ForegroundOptions options);

}  // namespace tether::cli

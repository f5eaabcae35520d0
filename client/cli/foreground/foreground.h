// Makes a group behave as if it were this process: its output, input, signals and exit are passed
// on.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "client/cli/foreground/output_choice.h"
#include "client/cli/foreground/output_form.h"
#include "client/files/item_source.h"
#include "tether/client.h"

namespace tether::cli {

struct ForegroundOptions {
  std::string parent;  // As in SubmitOptions.
  OutputForm form;
  OutputChoice choice;
  bool quiet = false;
  bool json = false;
  bool stop_daemon = false;  // The daemon is private, so stop it at the end.
  std::string requeued_job;  // The Slurm job to requeue if Slurm cuts the run short.
  std::string beside;        // A target. The spec's only task then goes to Client::exec.
  std::shared_ptr<files::ItemSource> more_items;  // For the spec's only task.
  // Makes the group in another way than from the spec, which is then empty.
  std::function<Group(const SubmitOptions&)> start;
};

// ForegroundOptions::start throws this to exit with 0.
struct NothingToRun {};

// Submits the group and exits as it ends. The process must have no other thread yet, so `client`
// must not have been used.
[[noreturn]] void run_in_foreground(const Client& client, GroupSpec spec,
                                    ForegroundOptions options);

}  // namespace tether::cli

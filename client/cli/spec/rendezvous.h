// The options that make a group one node of several, and what Slurm says of those.
#pragma once

#include "client/cli/args/arguments.h"
#include "tether/spec.h"

namespace tether::cli {

bool is_in_slurm_step();

// `rendezvous` is the group file's, if it has one. Throws UsageError.
void apply_rendezvous_options(const Arguments& arguments, std::optional<Rendezvous>& rendezvous);

}  // namespace tether::cli

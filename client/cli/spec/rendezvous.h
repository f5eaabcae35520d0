// What a group that spans several nodes takes from the environment.
#pragma once

#include "tether/spec.h"

namespace tether::cli {

bool is_in_slurm_step();

// Adds Slurm's count and rank of the nodes, and the job key or what an outside etcd asks for, and
// checks that nothing is missing. Throws UsageError.
void complete_rendezvous(Rendezvous& rendezvous);

}  // namespace tether::cli

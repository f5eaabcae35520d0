// What a group that spans several nodes takes from the environment.
#pragma once

#include "tether/spec.h"

namespace tether::cli {

// The text of a certificate or key, or nothing for an empty path. `label` says who has named it.
std::string read_pem(const std::string& label, const std::string& path);

bool is_in_slurm_step();

// Adds Slurm's count and rank of the nodes, and the job key or what an outside etcd asks for, and
// checks that nothing is missing. Throws UsageError.
void complete_rendezvous(Rendezvous& rendezvous);

}  // namespace tether::cli

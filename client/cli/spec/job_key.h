#pragma once

#include <string>

namespace tether::cli {

// The secret that the nodes of a job with a private etcd share: $TETHER_JOB_KEY, or else what is in
// a private file in the user's home, which is made if it is missing. Throws std::runtime_error.
std::string job_key();

}  // namespace tether::cli

// Where in Slurm a process runs. Slurm kills a step's processes when that step ends.
#pragma once

#include <sys/types.h>

#include <string>

namespace tether::common {

// The caller's place: "7.0" in step 0 of job 7, "7" in that job's script, and empty outside Slurm.
std::string slurm_place();

// The place of that process if Slurm may end it before the caller, and else nothing.
std::string other_slurm_place(pid_t pid);

}  // namespace tether::common

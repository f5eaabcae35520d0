// Where the nodes of a step that srun has started meet, if the user names no place.
#pragma once

#include <string>
#include <string_view>

namespace tether::cli {

// The first name in a list of Slurm's, such as "gpu[07-09,12],cpu3".
std::string first_slurm_node(std::string_view list);

// HOST:PORT on that node, the same on all nodes of the step. Throws std::runtime_error.
std::string slurm_meeting_place(const std::string& node);

}  // namespace tether::cli

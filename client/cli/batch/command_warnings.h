#pragma once

#include <string>
#include <vector>

#include "tether/spec.h"

namespace tether::cli {

// What is doubtful in the command of a batch: an item that a script would run as code, or a column
// where there are none.
std::vector<std::string> command_warnings(const TaskSpec& task);

}  // namespace tether::cli

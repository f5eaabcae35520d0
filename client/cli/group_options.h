// The options that say what to run, shared by `run`, `submit` and `add`.
#pragma once

#include <vector>

#include "client/cli/command.h"
#include "tether/spec.h"

namespace tether::cli {

// `own`, then the options for each task.
std::vector<Option> with_task_options(std::vector<Option> own);
TaskSpec task_spec(const Arguments& arguments);

// The options for a group and for each of its tasks, then `own`.
std::vector<Option> with_group_options(const std::vector<Option>& own);
GroupSpec group_spec(const Arguments& arguments);

}  // namespace tether::cli

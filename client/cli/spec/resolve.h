// Makes a spec from the flags and files of `run`, `submit`, `check` and `add`.
#pragma once

#include <optional>
#include <vector>

#include "client/cli/args/command.h"
#include "client/files/group_file.h"
#include "tether/spec.h"

namespace tether::cli {

// How many devices of the kind "gpu" or "cpu" this process may use. Throws UsageError for none.
unsigned count_devices(const std::string& kind);

// `own`, then the options for each task.
std::vector<Option> with_task_options(std::vector<Option> own);
TaskSpec task_spec(const Arguments& arguments);

// The options for a group and for each of its tasks, then `own`.
std::vector<Option> with_group_options(const std::vector<Option>& own);
// Reads the files that the options name, and says on stderr what is doubtful in them. The spec has
// its surroundings, and no task if it is a batch of nothing. With `first`, only so much is read of
// items that come through a pipe, and the rest are left in `more_items`.
files::GroupFile resolve_group(const Arguments& arguments,
                               const std::optional<files::Portion>& first = {});

// Whether the daemon is on another host.
bool is_remote(const Arguments& arguments);

}  // namespace tether::cli

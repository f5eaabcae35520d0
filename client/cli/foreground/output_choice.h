// Which of a group's output `run` shows, and how.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tether/group.h"
#include "tether/spec.h"

namespace tether::cli {

// Each function may be missing. All output is then shown, after the names of the tasks.
struct OutputChoice {
  std::function<bool(const LogChunk&)> is_shown;
  std::function<std::optional<std::string>(const LogChunk&)> prefix;  // As in ShapeOptions.
  std::function<void(const LogChunk&)> copy;  // Gets all output, shown or not.
  bool needs_streams = false;                 // These treat stdout and stderr differently.
};

// As the daemon will name it.
std::string task_spec_name(const TaskSpec& task, const GroupSpec& spec);

// For --show. Each of `lists` has names of tasks, or ranks, with commas between them. Throws
// UsageError for one that `spec` does not have.
OutputChoice show_only(const std::vector<std::string>& lists, const GroupSpec& spec,
                       bool has_more_items = false);

// Prints the end of what the task to blame wrote to stderr, if `choice` has hidden that.
void show_hidden_culprit(const OutputChoice& choice, const Group& group, const GroupStatus& status);

}  // namespace tether::cli

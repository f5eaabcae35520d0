// Which of a group's tasks gets the stdin of `run`.
#pragma once

#include <optional>
#include <string>

#include "tether/spec.h"

namespace tether::cli {

// For --stdin. `word` is a task's name or a rank; if it is empty, the first task is chosen, unless
// the spec has a choice already. Throws UsageError for one that `spec` does not have.
void give_stdin(const std::string& word, GroupSpec& spec);

struct FedTask {
  unsigned index = 0;
  std::string name;
};

std::optional<FedTask> fed_task(const GroupSpec& spec);

// Whether our stdin is a pipe or a file that was probably meant for a task.
bool has_unread_input();

}  // namespace tether::cli

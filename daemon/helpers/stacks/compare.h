// Has the core compare tasks' stacks. Pure.
#pragma once

#include <string>
#include <vector>

#include "daemon/core/rules/stack_comparison.h"
#include "daemon/helpers/stacks/model.h"

namespace tether::stacks {

struct StackGroup {
  std::vector<const Task*> tasks;
  std::string summary;
  bool odd = false;
};

struct Comparison {
  std::vector<StackGroup> groups;     // The odd ones first.
  std::string odd_task;               // If exactly one stands out, or there is only one.
  std::vector<std::string> evidence;  // At most five short sentences.
  std::vector<core::StackSummary> summaries;
};

// Each task has a process. The result points into `tasks`.
Comparison compare(const std::vector<Task>& tasks);

}  // namespace tether::stacks

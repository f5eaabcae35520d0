// Merges tasks whose stacks are equal, and picks the odd one out. Pure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/core/model/stacks.h"

namespace tether::core {

// Tasks whose stacks are equal.
struct StackGroup {
  std::vector<std::size_t> members;  // Their places among the summaries.
  bool odd = false;                  // They hold up the others.
};

struct Comparison {
  std::vector<StackGroup> groups;     // The odd ones first.
  std::string odd_task;               // If exactly one stands out, or there is only one.
  std::vector<std::string> evidence;  // At most five short sentences.
};

Comparison compare(const std::vector<StackSummary>& summaries);

// A summary as tether-stacks prints it for the daemon: one line, in which the keys are hashed.
std::string to_line(const StackSummary& summary);
std::optional<StackSummary> summary_in(const std::string& line);

}  // namespace tether::core

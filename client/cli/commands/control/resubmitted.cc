#include "client/cli/commands/control/resubmitted.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "client/cli/output/console.h"
#include "common/text.h"

namespace tether::cli {
namespace {

// A larger group is a batch, of which nobody expects more than the items that were named.
constexpr unsigned kMostTasksCompared = 10'000;

// Without items: one that was named comes alone.
std::vector<std::string> names_of_tasks(const Group& group) {
  std::vector<std::string> names;
  for (const TaskStatus& task : group.status().tasks) {
    if (!task.item) names.push_back(task.name);
  }
  return names;
}

std::string first_few_of(std::vector<std::string> names) {
  constexpr std::size_t kMostNamed = 8;
  const std::size_t more = names.size() - std::min(names.size(), kMostNamed);
  names.resize(names.size() - more);
  return common::printable(fmt::to_string(fmt::join(names, ", "))) +
         (more > 0 ? fmt::format(" and {} more", more) : "");
}

}  // namespace

void tell_of_resubmission(const Group& old, const Group& current) {
  if (old.id() == current.id() || old.summary().counts.total > kMostTasksCompared) return;
  const std::vector<std::string> taken = names_of_tasks(current);
  std::vector<std::string> left_out = names_of_tasks(old);
  std::erase_if(left_out,
                [&](const std::string& name) { return std::ranges::count(taken, name) > 0; });
  if (taken.size() <= 1 && left_out.empty()) return;
  std::string message =
      fmt::format("group {} had ended, so it runs again as group {}", old.id(), current.id());
  if (!taken.empty()) message += ", with " + first_few_of(taken);
  if (!left_out.empty()) message += "; left out: " + first_few_of(left_out);
  say(message);
}

}  // namespace tether::cli

#include "client/cli/output/batch_summary.h"

#include <fmt/format.h>

#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "common/text.h"
#include "tether/error.h"

namespace tether::cli {
namespace {

constexpr unsigned kMostListed = 50;

std::string attempts_of(const TaskStatus& task) {
  if (task.attempt < 2) return "";
  std::string attempt = fmt::format(", at attempt {}", task.attempt);
  if (task.same_failures < 2) return attempt;
  return task.same_failures >= task.attempt
             ? attempt + ", all alike"
             : fmt::format("{}, the last {} alike", attempt, task.same_failures);
}

std::string item_line(const TaskStatus& task) {
  return fmt::format("  {}{} ({}{})", task.name, task.item ? ": " + *task.item : "",
                     task.failure ? common::shorten(task.failure->message, 200)
                                  : std::string{to_string(task.state)},
                     attempts_of(task));
}

std::vector<TaskStatus> first_failed(const std::vector<TaskStatus>& tasks) {
  std::vector<TaskStatus> failed;
  for (const TaskStatus& task : tasks) {
    if (failed.size() == kMostListed) break;
    if (task.state == TaskState::failed || task.state == TaskState::lost) failed.push_back(task);
  }
  return failed;
}

}  // namespace

std::vector<TaskStatus> failed_items(const Group& group, const GroupStatus& status) {
  if (!status.batch || status.counts.failed == 0) return {};
  if (!status.tasks.empty()) return first_failed(status.tasks);
  try {
    return first_failed(group.troubled_tasks(kMostListed + status.counts.interrupted));
  } catch (const Error& error) {
    say(error.what());  // The group's outcome stands, even if it has been removed meanwhile.
    return {};
  }
}

void say_failed_items(const GroupStatus& status, const std::vector<TaskStatus>& items,
                      bool can_restart) {
  const TaskCounts& counts = status.counts;
  if (!status.batch || status.state == GroupState::succeeded) return;
  if (counts.failed > 0) {
    say(fmt::format("{} of {} failed:", counts.failed, counted(counts.total, "item", "items")));
  }
  for (const TaskStatus& task : items) say(item_line(task));
  if (items.size() < counts.failed) {
    say(fmt::format(
        "  and {} more{}", counts.failed - items.size(),
        can_restart ? fmt::format("; `tether status {} --json` has them all", status.id) : ""));
  }
  if (can_restart && counts.succeeded < counts.total) {
    say(fmt::format("to run the {} that did not succeed: tether restart --failed {}",
                    counted(counts.total - counts.succeeded, "item", "items"), status.id));
  }
}

}  // namespace tether::cli

#include "client/cli/output/batch_summary.h"

#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "common/text.h"
#include "tether/error.h"

namespace tether::cli {
namespace {

constexpr unsigned kMostListed = 50;

std::string reason(const TaskStatus& task) {
  std::string text = task.failure ? common::shorten(task.failure->message, 200)
                                  : std::string{to_string(task.state)};
  if (task.attempt > 1) text += ", at attempt " + std::to_string(task.attempt);
  return text;
}

// Returns how many it has listed.
unsigned list_failed(const Group& group, const TaskCounts& counts) {
  unsigned listed = 0;
  try {
    for (const TaskStatus& task : group.troubled_tasks(kMostListed + counts.interrupted)) {
      if (task.state == TaskState::interrupted || listed == kMostListed) continue;
      say("  " + task.name + (task.item ? ": " + *task.item : "") + " (" + reason(task) + ")");
      ++listed;
    }
  } catch (const Error& error) {
    say(error.what());  // The group's outcome stands, even if it has been removed meanwhile.
  }
  return listed;
}

}  // namespace

void say_failed_items(const Group& group, const GroupStatus& status, bool can_restart) {
  const TaskCounts& counts = status.counts;
  if (!status.batch || status.state == GroupState::succeeded) return;
  const std::string id = std::to_string(status.id);
  if (counts.failed > 0) {
    say(std::to_string(counts.failed) + " of " + counted(counts.total, "item", "items") +
        " failed:");
    if (const unsigned listed = list_failed(group, counts); listed < counts.failed) {
      say("  and " + std::to_string(counts.failed - listed) + " more" +
          (can_restart ? "; `tether status " + id + " --json` has them all" : ""));
    }
  }
  if (can_restart && counts.succeeded < counts.total) {
    say("to run the " + counted(counts.total - counts.succeeded, "item", "items") +
        " that did not succeed: tether restart --failed " + id);
  }
}

}  // namespace tether::cli

#include "client/cli/commands/control/queue_tally.h"

#include <fmt/format.h>

#include <algorithm>

#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "common/shell.h"
#include "common/text.h"

namespace tether::cli {
namespace {

constexpr std::size_t kGroupsSearched = 500;
constexpr std::chrono::hours kLately{24};
constexpr std::size_t kMostEarlierNamed = 10;

bool was_called_off(const GroupStatus& group) {
  return group.cause && group.cause->kind == CauseKind::dependency;
}

std::string tally_line(const GroupStatus& group) {
  std::string how = "was interrupted";
  if (was_called_off(group)) how = "never started";
  if (group.state == GroupState::failed)
    how = fmt::format("failed with {}", group.exit_code.value_or(1));
  return fmt::format("  {} {}: {}", group_label(group), how, common::command_line(group.command));
}

}  // namespace

std::vector<GroupStatus> recent_failures(const Client& client, const std::string& queue) {
  std::vector<GroupStatus> groups =
      client.list({.filter = GroupFilter::ended, .limit = kGroupsSearched});
  const Time since = std::chrono::system_clock::now() - kLately;
  std::erase_if(groups, [&](const GroupStatus& group) {
    return group.queue != queue || group.restricted || group.ended_at < since ||
           (group.state != GroupState::failed && !was_called_off(group));
  });
  std::ranges::reverse(groups);
  return groups;
}

void QueueTally::add(const GroupStatus& group) {
  ++counts_.total;
  if (group.state == GroupState::succeeded) {
    ++counts_.succeeded;
    return;
  }
  ++(group.state == GroupState::failed ? counts_.failed : counts_.interrupted);
  lines_[group.id] = tally_line(group);
  has_broken_chain_ = has_broken_chain_ || was_called_off(group);
}

void QueueTally::say_all(std::vector<GroupStatus> earlier) const {
  const std::string name = "queue " + common::in_quotes(queue_);
  say(counts_.total == 0
          ? name + " had no live group to wait for"
          : fmt::format("{} is done with {}: {}", name, counted(counts_.total, "group", "groups"),
                        counts_line(counts_)));
  for (const auto& [id, line] : lines_) say(line);

  std::erase_if(earlier, [&](const GroupStatus& group) { return lines_.contains(group.id); });
  const std::size_t left_out = earlier.size() - std::min(earlier.size(), kMostEarlierNamed);
  if (!earlier.empty()) say("before this wait began, and so no part of its exit code:");
  for (std::size_t i = left_out; i < earlier.size(); ++i) say(tally_line(earlier[i]));
  if (left_out > 0) {
    say(fmt::format("  and {} before those: {}", left_out,
                    common::command_line({"tether", "status", "--all", "--queue", queue_})));
  }
  if (has_broken_chain_ || std::ranges::any_of(earlier, was_called_off)) {
    say("to run a failed group again with those that came after it: tether restart --chain GROUP");
  }
}

}  // namespace tether::cli

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <thread>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/control/outcomes.h"
#include "client/cli/commands/control/queue_tally.h"
#include "client/cli/commands/control/wait_progress.h"
#include "client/cli/commands/sharing/known_queue.h"
#include "client/cli/output/batch_summary.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "common/units.h"
#include "tether/error.h"

namespace tether::cli {
namespace {

using Clock = std::chrono::steady_clock;

// How often `wait --queue` looks for groups that have joined the queue.
constexpr std::chrono::milliseconds kQueuePollInterval{200};

// Newest first.
std::vector<GroupStatus> newer_than(const Client& client, GroupId seen) {
  for (std::size_t limit = 4;; limit *= 4) {
    std::vector<GroupStatus> groups = client.list({.limit = limit});
    std::erase_if(groups, [&](const GroupStatus& group) { return group.id <= seen; });
    if (groups.size() < limit) return groups;
  }
}

// Adds those of `groups`, which has the newest first, that are in `queue` and that the caller may
// see. Returns whether there is any.
bool add_queue_members(Outcomes& outcomes, std::vector<GroupStatus> groups,
                       const std::string& queue) {
  std::erase_if(groups,
                [&](const GroupStatus& group) { return group.queue != queue || group.restricted; });
  std::for_each(groups.rbegin(), groups.rend(), [&](const auto& group) { outcomes.add(group); });
  return !groups.empty();
}

// Adds the queue's live groups, and those that join it, until none is live. Returns the failures
// that came before.
std::vector<GroupStatus> follow_queue(const Client& client, const std::string& queue,
                                      Outcomes& outcomes) {
  known_queue(client, queue);
  const std::vector<GroupStatus> newest = client.list({.limit = 1});
  GroupId seen = newest.empty() ? 0 : newest.front().id;
  std::vector<GroupStatus> live = client.list({.filter = GroupFilter::live});
  std::erase_if(live, [&](const GroupStatus& group) { return group.id > seen; });
  add_queue_members(outcomes, std::move(live), queue);
  std::vector<GroupStatus> earlier = recent_failures(client, queue);
  for (;;) {
    const bool all_ended = outcomes.all_ended(kQueuePollInterval);
    std::vector<GroupStatus> newer = newer_than(client, seen);
    if (!newer.empty()) seen = newer.front().id;
    if (!add_queue_members(outcomes, std::move(newer), queue) && all_ended) return earlier;
  }
}

// Tells of each outcome in turn, and passes it to `on_ended`. Returns the exit code, or nothing if
// the timeout has passed.
std::optional<int> report_outcomes(Invocation& invocation,
                                   const std::shared_ptr<Outcomes>& outcomes,
                                   Clock::time_point began,
                                   const std::function<void(const GroupStatus&)>& on_ended) {
  const bool quiet = invocation.has("quiet");
  const std::optional<Duration> timeout = invocation.duration("timeout");
  const WaitProgress progress{!quiet, invocation.client(), outcomes};
  int exit_code = 0;
  while (std::optional<Outcomes::Awaited> next = outcomes->next()) {
    if (timeout && next->outcome.wait_until(began + *timeout) == std::future_status::timeout) {
      progress.hide();
      if (!quiet) {
        say(fmt::format("{} has not ended after {}", group_label(next->before),
                        common::format_duration(*timeout)));
      }
      return std::nullopt;
    }
    const Outcome outcome = next->outcome.get();
    progress.hide();
    if (invocation.json()) print(group_json(outcome.group));
    say_outcome(outcome.group, quiet);
    if (!quiet) say_failed_items(outcome.group, outcome.failed_items);
    progress.show();
    on_ended(outcome.group);
    if (exit_code == 0) exit_code = outcome.group.exit_code.value_or(kExitOwnFailure);
  }
  return exit_code;
}

int wait_for_queue(Invocation& invocation, const std::string& queue,
                   const std::shared_ptr<Outcomes>& outcomes, Clock::time_point began) {
  std::promise<std::vector<GroupStatus>> found;
  std::future<std::vector<GroupStatus>> earlier = found.get_future();
  // The daemon may be away for long, and the timeout must work even then.
  std::thread{[client = invocation.client(), queue, outcomes, found = std::move(found)]() mutable {
    try {
      found.set_value(follow_queue(client, queue, *outcomes));
      outcomes->close();
    } catch (const std::exception&) {
      outcomes->close(std::current_exception());
    }
  }}.detach();
  QueueTally tally{queue};
  const std::optional<int> exit_code = report_outcomes(
      invocation, outcomes, began, [&](const GroupStatus& group) { tally.add(group); });
  if (exit_code && !invocation.has("quiet")) tally.say_all(earlier.get());
  return exit_code.value_or(kExitTimeout);
}

int wait(Invocation& invocation) {
  const std::optional<std::string> queue = invocation.text("queue");
  if (queue.has_value() != invocation.operands.empty()) {
    throw UsageError(queue ? "wait takes groups or --queue, not both"
                           : "wait needs GROUP... or --queue NAME");
  }
  const Clock::time_point began = Clock::now();
  invocation.duration("timeout");  // A bad one is refused before a daemon is started.
  const Client& client = invocation.client({.patience = Patience::after_first_answer});
  const auto outcomes = std::make_shared<Outcomes>(client, invocation.json());
  if (queue) return wait_for_queue(invocation, *queue, outcomes, began);
  // All are looked up now, so that a wrong name is an error at once, and a name keeps to the group
  // that has it now.
  for (const std::string& name : invocation.operands) outcomes->add(client.group(name).summary());
  outcomes->close();
  return report_outcomes(invocation, outcomes, began, [](const GroupStatus&) {})
      .value_or(kExitTimeout);
}

}  // namespace

Command wait_command() {
  return {
      .name = "wait",
      .summary = "Wait until groups have ended",
      .details =
          "Exits as `run` would for the first of them that did not succeed. On a terminal it\n"
          "shows progress. With --queue it ends with a tally that names each failure.",
      .operands = {"[GROUP...]", 0, Operands::kMany},
      .passes_exit_code = true,
      .options = {{"queue", 0, "NAME", "In place of GROUP: until no group of this queue is live"},
                  {"timeout", 0, "D", "Exit with 124 after this long; the groups run on"},
                  {"quiet", 'q', "", "Print none of tether's own words but errors"}},
      .examples = {{"tether wait train && ./publish.sh", "Go on only if it succeeds"},
                   {"tether wait 7 8 --timeout 5m", "Wait for two groups, five minutes at most"},
                   {"tether wait --queue builds", "Wait until a queue has run empty"}},
      .run = wait};
}

}  // namespace tether::cli

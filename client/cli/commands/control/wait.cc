#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/control/outcomes.h"
#include "client/cli/output/batch_summary.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "common/text.h"
#include "common/units.h"
#include "tether/error.h"

namespace tether::cli {
namespace {

using Clock = std::chrono::steady_clock;

// How often `wait --queue` looks for groups that have joined the queue.
constexpr std::chrono::milliseconds kQueuePollInterval{200};

void require_queue(const Client& client, const std::string& name) {
  std::vector<std::string> names;
  for (const QueueStatus& queue : client.queues()) names.push_back(queue.name);
  if (std::ranges::count(names, name) > 0) return;
  throw Error(ErrorCode::not_found, fmt::format("there is no queue {}{}", common::in_quotes(name),
                                                common::did_you_mean(name, names)));
}

// Newest first.
std::vector<GroupStatus> newer_than(const Client& client, GroupId seen) {
  for (std::size_t limit = 4;; limit *= 4) {
    std::vector<GroupStatus> groups = client.list({.limit = limit});
    std::erase_if(groups, [&](const GroupStatus& group) { return group.id <= seen; });
    if (groups.size() < limit) return groups;
  }
}

// Adds those of `groups`, which has the newest first, that are in `queue`. Returns whether any is.
bool add_queue_members(Outcomes& outcomes, std::vector<GroupStatus> groups,
                       const std::string& queue) {
  std::erase_if(groups, [&](const GroupStatus& group) { return group.queue != queue; });
  std::for_each(groups.rbegin(), groups.rend(), [&](const auto& group) { outcomes.add(group); });
  return !groups.empty();
}

// Adds the queue's live groups, and those that join it, until none is live.
void follow_queue(const Client& client, const std::string& queue, Outcomes& outcomes) {
  require_queue(client, queue);
  const std::vector<GroupStatus> newest = client.list({.limit = 1});
  GroupId seen = newest.empty() ? 0 : newest.front().id;
  std::vector<GroupStatus> live = client.list({.filter = GroupFilter::live});
  std::erase_if(live, [&](const GroupStatus& group) { return group.id > seen; });
  add_queue_members(outcomes, std::move(live), queue);
  for (;;) {
    const bool all_ended = outcomes.all_ended(kQueuePollInterval);
    std::vector<GroupStatus> newer = newer_than(client, seen);
    if (!newer.empty()) seen = newer.front().id;
    if (!add_queue_members(outcomes, std::move(newer), queue) && all_ended) return;
  }
}

// Tells of each outcome in turn, and returns the exit code.
int report_outcomes(const Invocation& invocation, Outcomes& outcomes, Clock::time_point began,
                    std::optional<Duration> timeout) {
  const bool quiet = invocation.has("quiet");
  int exit_code = 0;
  while (std::optional<Outcomes::Awaited> next = outcomes.next()) {
    if (timeout && next->outcome.wait_until(began + *timeout) == std::future_status::timeout) {
      if (!quiet) {
        say(fmt::format("{} has not ended after {}", group_label(next->before),
                        common::format_duration(*timeout)));
      }
      return kExitTimeout;
    }
    const Outcome outcome = next->outcome.get();
    if (invocation.json()) print(group_json(outcome.group));
    say_outcome(outcome.group, quiet);
    if (!quiet) say_failed_items(outcome.group, outcome.failed_items);
    if (exit_code == 0) exit_code = outcome.group.exit_code.value_or(kExitOwnFailure);
  }
  return exit_code;
}

int wait(Invocation& invocation) {
  const std::optional<std::string> queue = invocation.text("queue");
  if (queue.has_value() != invocation.operands.empty()) {
    throw UsageError(queue ? "wait takes groups or --queue, not both"
                           : "wait needs GROUP... or --queue NAME");
  }
  const Clock::time_point began = Clock::now();
  const std::optional<Duration> timeout = invocation.duration("timeout");
  const Client& client = invocation.client({.patience = Patience::after_first_answer});
  const auto outcomes = std::make_shared<Outcomes>(client, invocation.json());
  if (queue) {
    // The daemon may be away for long, and the timeout must work even then.
    std::thread{[client, name = *queue, outcomes] {
      try {
        follow_queue(client, name, *outcomes);
        outcomes->close();
      } catch (const std::exception&) {
        outcomes->close(std::current_exception());
      }
    }}.detach();
  } else {
    // All are looked up now, so that a wrong name is an error at once, and a name keeps to the
    // group that has it now.
    for (const std::string& name : invocation.operands) outcomes->add(client.group(name).summary());
    outcomes->close();
  }
  return report_outcomes(invocation, *outcomes, began, timeout);
}

}  // namespace

Command wait_command() {
  return {
      .name = "wait",
      .summary = "Wait until groups have ended",
      .details = "Exits as `run` would for the first of them that did not succeed.",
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

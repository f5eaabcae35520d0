#include <algorithm>

#include "client/cli/commands/commands.h"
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

class Waiter {
 public:
  explicit Waiter(Invocation& invocation)
      : invocation_(invocation),
        timeout_(invocation.duration("timeout")),
        client_(invocation.client({.patience = Patience::after_first_answer})) {}

  int for_groups() {
    // A wrong name must not come to light only after hours, nor a name move on to a newer group.
    std::vector<GroupStatus> groups;
    for (const std::string& operand : invocation_.operands) {
      groups.push_back(client_.group(operand).summary());
    }
    return await_all(groups) ? exit_code_ : kExitTimeout;
  }

  // For its groups that are live now, and for those that join them meanwhile.
  int for_queue(const std::string& name) {
    require_queue(name);
    const std::vector<GroupStatus> newest = client_.list({.limit = 1});
    GroupId seen = newest.empty() ? 0 : newest.front().id;
    std::vector<GroupStatus> groups = client_.list({.filter = GroupFilter::live});
    std::erase_if(groups, [&](const GroupStatus& group) { return group.id > seen; });
    for (bool is_first = true;; is_first = false) {
      std::erase_if(groups, [&](const GroupStatus& group) { return group.queue != name; });
      if (groups.empty() && !is_first) return exit_code_;
      std::reverse(groups.begin(), groups.end());
      if (!await_all(groups)) return kExitTimeout;
      groups = newer_than(seen);
      if (!groups.empty()) seen = groups.front().id;
    }
  }

 private:
  void require_queue(const std::string& name) const {
    std::vector<std::string> names;
    for (const QueueStatus& queue : client_.queues()) names.push_back(queue.name);
    if (std::count(names.begin(), names.end(), name) > 0) return;
    throw Error(ErrorCode::not_found,
                "there is no queue " + common::in_quotes(name) + common::did_you_mean(name, names));
  }

  // Newest first.
  std::vector<GroupStatus> newer_than(GroupId seen) const {
    for (std::size_t limit = 16;; limit *= 4) {
      std::vector<GroupStatus> groups = client_.list({.limit = limit});
      std::erase_if(groups, [&](const GroupStatus& group) { return group.id <= seen; });
      if (groups.size() < limit) return groups;
    }
  }

  // False if the time runs out.
  bool await_all(const std::vector<GroupStatus>& groups) {
    const bool quiet = invocation_.has("quiet");
    for (const GroupStatus& before : groups) {
      const Group group = client_.group(before.id);
      const std::optional<GroupStatus> ended = outcome(group, before);
      if (!ended) {
        if (!quiet)
          say(group_label(before) + " has not ended after " + common::format_duration(*timeout_));
        return false;
      }
      if (invocation_.json()) print(group_json(*ended));
      say_outcome(*ended, quiet);
      if (!quiet) say_failed_items(group, *ended);
      if (exit_code_ == 0) exit_code_ = ended->exit_code.value_or(kExitOwnFailure);
    }
    return true;
  }

  std::optional<GroupStatus> outcome(const Group& group, const GroupStatus& before) const {
    if (has_ended(before.state)) return invocation_.json() ? group.status() : before;
    return timeout_ ? group.wait_for(began_ + *timeout_ - Clock::now()) : group.wait();
  }

  const Invocation& invocation_;
  const Clock::time_point began_ = Clock::now();
  const std::optional<Duration> timeout_;
  const Client& client_;
  int exit_code_ = 0;
};

int wait(Invocation& invocation) {
  const std::optional<std::string> queue = invocation.text("queue");
  if (queue.has_value() != invocation.operands.empty()) {
    throw UsageError(queue ? "wait takes groups or --queue, not both"
                           : "wait needs GROUP... or --queue NAME");
  }
  Waiter waiter{invocation};
  return queue ? waiter.for_queue(*queue) : waiter.for_groups();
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

#include "client/cli/command.h"
#include "client/cli/console.h"
#include "client/cli/describe.h"
#include "client/cli/json.h"
#include "common/units.h"

namespace tether::cli {
namespace {

using Clock = std::chrono::steady_clock;

// Empty if the deadline passes first.
std::optional<GroupStatus> outcome(const Group& group, std::optional<Clock::time_point> deadline) {
  return deadline ? group.wait_for(*deadline - Clock::now()) : group.wait();
}

int wait(Invocation& invocation) {
  const std::optional<Duration> timeout = invocation.duration("timeout");
  std::optional<Clock::time_point> deadline;
  if (timeout) deadline = Clock::now() + *timeout;
  const Client& client = invocation.client({.patience = Patience::after_first_answer});

  // A wrong name must not come to light only after hours, nor a name move on to a newer group.
  std::vector<GroupStatus> groups;
  for (const std::string& operand : invocation.operands)
    groups.push_back(client.group(operand).summary());

  int exit_code = 0;
  for (const GroupStatus& before : groups) {
    const Group group = client.group(before.id);
    const std::optional<GroupStatus> ended = !has_ended(before.state) ? outcome(group, deadline)
                                             : invocation.json()      ? group.status()
                                                                      : before;
    if (!ended) {
      if (!invocation.has("quiet")) {
        say(group_label(before) + " has not ended after " + common::format_duration(*timeout));
      }
      return kExitTimeout;
    }
    if (invocation.json()) print(group_json(*ended));
    say_outcome(*ended, invocation.has("quiet"));
    if (exit_code == 0) exit_code = ended->exit_code.value_or(kExitOwnFailure);
  }
  return exit_code;
}

}  // namespace

Command wait_command() {
  return {
      .name = "wait",
      .summary = "Wait until groups have ended",
      .details = "Exits as `run` would for the first of them that did not succeed.",
      .operands = {"GROUP...", 1, Operands::kMany},
      .passes_exit_code = true,
      .options = {{"timeout", 0, "D", "Exit with 124 after this long; the groups run on"},
                  {"quiet", 'q', "", "Print none of tether's own words but errors"}},
      .examples = {{"tether wait train && ./publish.sh", "Go on only if it succeeds"},
                   {"tether wait 7 8 --timeout 5m", "Wait for two groups, five minutes at most"}},
      .run = wait};
}

}  // namespace tether::cli

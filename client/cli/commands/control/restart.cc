#include <fmt/format.h>

#include <set>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/control/resubmitted.h"
#include "client/cli/commands/control/wait_ready.h"
#include "client/cli/output/console.h"
#include "client/cli/spec/changed_files.h"

namespace tether::cli {
namespace {

// Returns what now runs in its place.
Target restart_one(Invocation& invocation, const std::string& operand) {
  const Target target = invocation.client().target(operand);
  const Group group = target.restart({.failed_only = invocation.has("failed")});
  invocation.confirm(group);
  if (operand.find('/') != std::string::npos) tell_of_resubmission(target.group(), group);
  if (!invocation.json() && group.id() != target.group().id()) {
    print(fmt::format("{}\n", group.id()));
  }
  return group.id() == target.group().id() ? target : group;
}

int restart(Invocation& invocation) {
  std::vector<Target> restarted;
  int exit_code = invocation.for_each_operand(
      [&](const std::string& operand) { restarted.push_back(restart_one(invocation, operand)); });
  std::set<std::uint64_t> told;
  for (const Target& target : restarted) {
    if (told.insert(target.group().id()).second)
      say_if_files_changed(invocation.client(), target.group());
    const int outcome = wait_if_asked(invocation, target);
    if (exit_code == 0) exit_code = outcome;
  }
  return exit_code;
}

}  // namespace

Command restart_command() {
  return {.name = "restart",
          .summary = "Start a group or task again",
          .details =
              "TARGET is GROUP or GROUP/TASK. In a live group it is stopped and started again,\n"
              "which fails nothing. A group that has ended is submitted again, with the\n"
              "surroundings that it had, and the new id is printed.",
          .operands = {"TARGET...", 1, Operands::kMany},
          .options = {{"failed", 0, "", "Only the tasks that have ended and did not succeed"},
                      wait_ready_option()},
          .examples = {{"tether restart dev/web", "Restart one service of a stack"},
                       {"tether wait \"$(tether restart --failed 7)\"", "Finish a batch"}},
          .run = restart};
}

}  // namespace tether::cli

#include <fmt/format.h>
#include "client/cli/commands/commands.h"
#include "client/cli/commands/inspect/pids.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "client/cli/output/stack_text.h"
#include "common/text.h"

namespace tether::cli {
namespace {

int show_stored(Invocation& invocation) {
  const Group group = invocation.whole_group();
  const std::vector<Stacks> stored = group.stored_stacks();
  if (invocation.json()) {
    print(stacks_json(stored));
    return 0;
  }
  if (stored.empty()) {
    say(fmt::format("group {} has no stored stacks: it has had no stall or timeout", group.id()));
    return kExitFailed;
  }
  for (const Stacks& stacks : stored) {
    print(fmt::format("{}{}: {}\n{}", &stacks == stored.data() ? "" : "\n", local_time(stacks.time),
                      common::printable(stacks.reason),
                      stacks_in_full(stacks, invocation.has("full"))));
  }
  return 0;
}

int stacks(Invocation& invocation) {
  const std::vector<pid_t> pids = pids_or_target(invocation, "stacks");
  if (invocation.has("stored") && !pids.empty())
    throw UsageError{"--stored needs a group: no stacks are stored for --pid"};
  if (invocation.has("stored")) return show_stored(invocation);
  const Stacks taken = pids.empty() ? invocation.whole_target().stacks() : stacks_of(pids);
  print(invocation.json() ? stacks_json(taken) : stacks_in_full(taken, invocation.has("full")));
  return 0;
}

}  // namespace

Command stacks_command() {
  return {
      .name = "stacks",
      .summary = "Show what every process and thread is doing now",
      .details =
          "Tasks with equal stacks are shown once, and the odd "
          "one first. "
          "The processes run on. Python frames need py-spy.",
      .operands = {"TARGET", 0, Operands::kMany},
      .options = {{"stored", 0, "", "Show those taken at the group's stalls and timeouts"},
                  {"full", 0, "", "Show all native frames of threads that run Python"},
                  pid_option(),
                  this_node_option()},
      .examples = {{"tether stacks train", "Find the rank that the others wait for"},
                   {"tether stacks train --stored", "See where it was when it stalled"},
                   {"tether stacks --pid 4242", "Compare the ranks of a torchrun or an mpirun"}},
      .run = stacks};
}

}  // namespace tether::cli

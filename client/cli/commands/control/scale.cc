#include <fmt/format.h>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/control/wait_ready.h"
#include "client/cli/output/console.h"
#include "client/cli/output/json.h"
#include "client/cli/output/plan_text.h"
#include "common/parse_number.h"
#include "common/text.h"

namespace tether::cli {
namespace {

int scale(Invocation& invocation) {
  const std::optional<unsigned> replicas = common::parse_number<unsigned>(invocation.operands[1]);
  if (!replicas) {
    throw UsageError(common::in_quotes(invocation.operands[1]) + " is no number of replicas");
  }
  const Target target = invocation.client().target(invocation.operands[0]);
  const Plan plan = target.scale(*replicas);
  print(invocation.json()      ? plan_json(plan)
        : plan.changes.empty() ? "nothing to change\n"
                               : plan_text(plan));
  return wait_if_asked(invocation, target);
}

}  // namespace

Command scale_command() {
  return {.name = "scale",
          .summary = "Change the number of a service's replicas",
          .details =
              "With fewer, those with the highest numbers go. The others are not touched.\n"
              "The next `apply` goes back to the number in the file.",
          .operands = {"GROUP/TASK N", 2, 2},
          .options = {wait_ready_option()},
          .examples = {{"tether scale dev/worker 4 --wait-ready", "Run four workers"}},
          .run = scale};
}

}  // namespace tether::cli

#include "client/cli/commands/commands.h"

namespace tether::cli {
namespace {

int remove_groups(Invocation& invocation) {
  const Client& client = invocation.client();
  return invocation.for_each_operand([&](const std::string& operand) {
    const Group group = client.group(operand);
    group.remove();
    invocation.confirm(group);
  });
}

}  // namespace

Command rm_command() {
  return {.name = "rm",
          .summary = "Forget groups that have ended, and delete their logs",
          .details = "What --log-dir wrote stays.",
          .operands = {"GROUP...", 1, Operands::kMany},
          .examples = {{"tether rm 7 8", "Forget two groups"}},
          .run = remove_groups};
}

}  // namespace tether::cli

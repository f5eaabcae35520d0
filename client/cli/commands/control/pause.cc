#include "client/cli/commands/commands.h"

namespace tether::cli {
namespace {

int pause_group(Invocation& invocation) {
  const Group group = invocation.client().group(invocation.operands[0]);
  group.pause();
  invocation.confirm(group);
  return 0;
}

}  // namespace

Command pause_command() {
  return {.name = "pause",
          .summary = "Freeze a group's processes and timeouts",
          .operands = {"GROUP", 1, 1},
          .examples = {{"tether pause train", "Free the CPUs until `tether resume train`"}},
          .run = pause_group};
}

}  // namespace tether::cli

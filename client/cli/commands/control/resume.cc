#include "client/cli/commands/commands.h"

namespace tether::cli {
namespace {

int resume_group(Invocation& invocation) {
  const Group group = invocation.client().group(invocation.operands[0]);
  group.resume();
  invocation.confirm(group);
  return 0;
}

}  // namespace

Command resume_command() {
  return {.name = "resume",
          .summary = "Let a paused group go on",
          .operands = {"GROUP", 1, 1},
          .examples = {{"tether resume train", "Undo `tether pause train`"}},
          .run = resume_group};
}

}  // namespace tether::cli

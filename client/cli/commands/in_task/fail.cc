#include "client/cli/commands/commands.h"
#include "client/cli/commands/this_task.h"

namespace tether::cli {
namespace {

int fail(Invocation& invocation) {
  if (invocation.operands[0].empty()) throw UsageError("MESSAGE cannot be empty");
  detail::TaskLink{}.fail(invocation.operands[0], invocation.has("oom"));
  confirm_task(invocation);
  return 0;
}

}  // namespace

Command fail_command() {
  return {.name = "fail",
          .summary = "Fail, from inside it, a task with a message",
          .details =
              "MESSAGE becomes the cause, whatever the task then exits with. It works while no\n"
              "daemon runs. What is past 4,096 bytes is cut off.",
          .operands = {"MESSAGE", 1, 1},
          .options = {{"oom", 0, "", "The task has run out of memory"}},
          .examples = {{"test -s data.csv || tether fail 'data.csv is empty'",
                        "Stop the group, and say why"}},
          .run = fail};
}

}  // namespace tether::cli

#include "client/cli/commands/commands.h"
#include "client/cli/commands/this_task.h"

namespace tether::cli {
namespace {

int ready(Invocation& invocation) {
  detail::TaskLink{}.ready();
  confirm_task(invocation);
  return 0;
}

}  // namespace

Command ready_command() {
  return {.name = "ready",
          .summary = "Say, from inside a task, that it is ready",
          .details = "For a task with `ready = { notify = true }`. It works while no daemon runs.",
          .examples = {{"./warm-cache && tether ready && exec ./serve",
                        "Let the tasks that come after this one start"}},
          .run = ready};
}

}  // namespace tether::cli

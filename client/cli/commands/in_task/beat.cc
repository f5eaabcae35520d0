#include "client/cli/commands/commands.h"
#include "client/cli/commands/this_task.h"

namespace tether::cli {
namespace {

int beat(Invocation& invocation) {
  const detail::TaskLink keeper;
  keeper.beat();
  // Unlike other options, it may be empty: that clears the status.
  if (invocation.has("status")) keeper.set_status(invocation.all("status").back());
  confirm_task(invocation);
  return 0;
}

}  // namespace

Command beat_command() {
  return {.name = "beat",
          .summary = "Show, from inside a task, that it is alive",
          .details = "For --heartbeat and --stall. It works while no daemon runs.",
          .options = {{"status", 0, "TEXT", "Also set what `tether status` shows for the task"}},
          .examples = {{"for f in *.csv; do ./load \"$f\"; tether beat --status \"$f\"; done",
                        "Beat after each step of a script"}},
          .run = beat};
}

}  // namespace tether::cli

#include "client/cli/commands/commands.h"

namespace tether::cli {
namespace {

int send_signal(Invocation& invocation) {
  const int number = files::signal_from(invocation.operands[1]);
  const Target target = invocation.whole_target();
  target.signal(number, {.all_processes = invocation.has("all")});
  invocation.confirm(target.group());
  return 0;
}

}  // namespace

Command signal_command() {
  return {.name = "signal",
          .summary = "Send a signal to running tasks",
          .details = "SIG is a name or a number: USR1, SIGUSR1, 10.",
          .operands = {"TARGET SIG", 2, 2},
          .options = {{"all", 'a', "", "To every process of each task, not just the first"},
                      this_node_option()},
          .examples = {{"tether signal train/rank.0 USR1", "Ask one rank for a checkpoint"}},
          .run = send_signal};
}

}  // namespace tether::cli

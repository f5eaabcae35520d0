#include "client/cli/commands/control/wait_ready.h"

#include <fmt/format.h>

#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"

namespace tether::cli {

Option wait_ready_option() {
  return {"wait-ready", 0, "", "Return when the services are ready, or exit as `wait` would"};
}

int wait_if_asked(const Invocation& invocation, const Target& target) {
  if (!invocation.has("wait-ready")) return 0;
  const ReadyStatus status = target.wait_ready();
  if (has_ended(status.group.state)) {
    say_outcome(status.group, false);
  } else if (status.cause) {
    say(fmt::format("{} runs on, but is not ready: {}", group_label(status.group),
                    cause_line(*status.cause)));
    say(fmt::format("for more: tether logs {}{}{}", status.group.id,
                    status.cause->task.empty() ? "" : "/", status.cause->task));
  }
  return status.exit_code;
}

}  // namespace tether::cli

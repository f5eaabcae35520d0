#include <fmt/format.h>
#include "client/cli/commands/commands.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "client/cli/output/table.h"

namespace tether::cli {
namespace {

void show(const Invocation& invocation, const DaemonStatus& daemon) {
  if (invocation.json()) return print(daemon_json(daemon));
  Table table;
  table.add({"pid", std::to_string(daemon.pid)});
  table.add({"address", daemon.address});
  table.add({"home", daemon.home});
  table.add({"version", daemon.version});
  table.add({"started", local_time(daemon.started_at) + (daemon.on_demand ? ", on demand" : "")});
  table.add({"live groups", std::to_string(daemon.live_groups)});
  table.add({"users", daemon.multi_user ? fmt::format("several; you are {}{}", daemon.caller,
                                                      daemon.caller_is_admin ? ", an admin" : "")
                                        : "only its own"});
  const bool has_some_limits = daemon.no_limits.starts_with("only ");
  table.add({"limits", daemon.no_limits.empty()
                           ? "memory, CPUs and processes"
                           : (has_some_limits ? "" : "none: ") + daemon.no_limits});
  table.add({"GPUs", daemon.gpus.empty() ? "none" : std::to_string(daemon.gpus.size())});
  table.add({"remote", daemon.remote_address.empty() ? "off" : daemon.remote_address});
  table.add({"metrics", daemon.metrics_address.empty() ? "off" : daemon.metrics_address});
  if (!daemon.store_error.empty()) table.add({"store error", daemon.store_error});
  print(table.render());
}

int start(Invocation& invocation) {
  show(invocation, invocation.client().start_daemon());
  return 0;
}

int stop(Invocation& invocation) {
  const bool stopped =
      invocation.client().stop_daemon({.keep_tasks = invocation.has("keep-tasks")});
  if (invocation.json()) print(stopped_json(stopped));
  return 0;
}

int describe_daemon(Invocation& invocation) {
  const Client& client = invocation.client();
  if (const std::optional<DaemonStatus> daemon = client.daemon_status()) {
    show(invocation, *daemon);
    return 0;
  }
  if (invocation.json()) print(no_daemon_json(client.address()));
  say("no daemon runs at " + client.address());
  return kExitFailed;
}

}  // namespace

Command daemon_start_command() {
  return {.name = "daemon start",
          .summary = "Start the daemon, unless it runs",
          .details = "Other commands do this by themselves.",
          .examples = {{"TETHER_HOME=/scratch/tether tether daemon start",
                        "Start one with a home of its own"}},
          .run = start};
}

Command daemon_stop_command() {
  return {.name = "daemon stop",
          .summary = "Interrupt all groups, and end the daemon",
          .details = "Returns when it has exited. It is no error if none runs.",
          .options = {{"keep-tasks", 0, "", "Leave the tasks running for the next daemon"}},
          .examples = {{"tether daemon stop --keep-tasks && tether daemon start",
                        "Change to a newly installed version"}},
          .run = stop};
}

Command daemon_status_command() {
  return {.name = "daemon status",
          .summary = "Describe the daemon",
          .details = "Never starts one. Exits with 1 if none runs.",
          .examples = {{"tether daemon status --json | jq .pid", "Get its process id"}},
          .run = describe_daemon};
}

}  // namespace tether::cli

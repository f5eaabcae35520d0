#include <fmt/format.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cstdlib>

#include "client/cli/commands/commands.h"
#include "client/cli/foreground/foreground.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/spec/rendezvous.h"
#include "client/cli/spec/resolve.h"

namespace tether::cli {
namespace {

// The task that this process belongs to, if the group is going to that task's daemon.
std::string enclosing_task(const Invocation& invocation) {
  const char* address = std::getenv("TETHER_ADDRESS");
  const char* group = std::getenv("TETHER_GROUP");
  const char* task = std::getenv("TETHER_TASK");
  for (const char* variable : {address, group, task}) {
    if (variable == nullptr || *variable == '\0') return "";
  }
  if (invocation.text("address").value_or(address) != address) return "";
  return std::string{group} + "/" + task;
}

int run(Invocation& invocation) {
  if (invocation.has("private") && invocation.has("address")) {
    throw UsageError("--private starts a daemon of its own, so it cannot go with --address");
  }
  // This comes first, so that an error in the options leaves no private daemon behind.
  GroupSpec spec = resolve_group(invocation).spec;
  if (spec.tasks.empty()) return 0;
  if (invocation.has("stdin") &&
      std::none_of(spec.tasks.begin(), spec.tasks.end(),
                   [](const TaskSpec& task) { return task.open_stdin; })) {
    spec.tasks.front().open_stdin = true;
  }
  const bool is_slurm_node = spec.rendezvous && is_in_slurm_step() && !invocation.has("address");
  const bool is_private = is_slurm_node || invocation.has("private");
  // Slurm may know a step's processes only by their descent, so the daemon must stay below us.
  if (is_slurm_node) ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (spec.rendezvous && !invocation.has("quiet") && !invocation.json()) {
    say(fmt::format("meeting as one of {} at {}", counted(spec.rendezvous->nodes, "node", "nodes"),
                    spec.rendezvous->url));
  }
  const Client& client =
      invocation.client({.private_daemon = is_private, .patience = Patience::after_first_answer});
  run_in_foreground(client, std::move(spec),
                    {.parent = is_private ? "" : enclosing_task(invocation),
                     .raw = invocation.has("raw"),
                     .quiet = invocation.has("quiet"),
                     .json = invocation.json(),
                     .stop_daemon = is_private});
}

}  // namespace

Command run_command() {
  return {.name = "run",
          .summary = "Run a group in the foreground, and stream its output",
          .details =
              "The first task to fail stops the rest. Ctrl-C interrupts the group, a second one\n"
              "kills it, and Ctrl-Z pauses it. However `run` ends, no process is left.\n\n"
              "Exits with the code of the task to blame, or 128+N for signal N; 124 on a timeout;\n"
              "125 if tether fails; 126 or 127 if CMD cannot be run; 130 if it was interrupted.\n"
              "D is a duration: 500ms, 30s, 1.5m, 1h30m, 2d.",
          .takes_program = true,
          .passes_exit_code = true,
          .options =
              with_group_options({{"stdin", 'i', "", "Pass stdin to the first task"},
                                  {"raw", 0, "", "Pass output unchanged, without task names"},
                                  {"quiet", 'q', "", "Print none of tether's own words but errors"},
                                  {"private", 0, "", "Use a daemon of its own, gone afterwards"}}),
          .examples = {{"tether run -n 4 -- python train.py", "Train on four ranks"},
                       {"tether run --timeout 10m --log-dir logs -- make test",
                        "Bound a test run, and keep its logs"},
                       {"tether run -f stack.toml", "Bring a stack up, test it and take it down"},
                       {"ls *.log | tether run --each - -k -- gzip {}", "Work through a batch"},
                       {"tether run -t -i -- python3", "Talk to a program on a terminal"}},
          .run = run};
}

}  // namespace tether::cli

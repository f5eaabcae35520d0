#include "client/cli/commands/start/run.h"

#include <fmt/format.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdlib>
#include <future>

#include "client/cli/batch/dry_run.h"
#include "client/cli/batch/feeder.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/this_task.h"
#include "client/cli/foreground/foreground.h"
#include "client/cli/foreground/input_choice.h"
#include "client/cli/foreground/requeue.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/spec/rendezvous.h"
#include "client/cli/spec/resolve.h"
#include "common/slurm.h"
#include "common/variables.h"

namespace tether::cli {
namespace {

// Each Slurm step has a home of its own, but steps that are given one TETHER_HOME come to the same
// daemon, and Slurm kills that with the step that started it.
bool must_avoid_daemon(const Invocation& invocation, const GroupSpec& spec) {
  if (common::slurm_place().empty() || common::variable("TETHER_HOME").empty() ||
      !common::variable("TETHER_ADDRESS").empty() || invocation.has("address") ||
      !spec.queue.empty() || !spec.after.empty()) {
    return false;
  }
  const auto find_place = [&] {
    // gRPC's threads inherit this mask. They must not take the signals that `run` waits for.
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    const Client client{{.on_daemon_notice = [&](const std::string& notice) {
      if (!invocation.has("quiet")) say(notice);
    }}};
    return common::other_slurm_place(client.start_daemon().pid);
  };
  if (std::async(std::launch::async, find_place).get().empty()) return false;
  if (!invocation.has("quiet") && !invocation.json()) {
    say("the daemon of TETHER_HOME ends with another Slurm step, so this run has a private one");
  }
  return true;
}

int run(Invocation& invocation) {
  // This comes first, so that an error in the options leaves no private daemon behind.
  files::GroupFile group = resolve_group(invocation, kRunAhead);
  if (invocation.has("dry-run")) print_commands(invocation, group);
  if (invocation.has("dry-run") || group.spec.tasks.empty()) return 0;
  OutputChoice choice = show_only(invocation.all("show"), group.spec, group.more_items != nullptr);
  run_spec(invocation, std::move(group.spec), std::move(choice), std::move(group.more_items));
}

}  // namespace

void run_spec(Invocation& invocation, GroupSpec spec, OutputChoice choice,
              std::shared_ptr<files::ItemSource> more_items) {
  if (invocation.has("private") && invocation.has("address")) {
    throw UsageError("--private starts a daemon of its own, so it cannot go with --address");
  }
  const OutputForm form = OutputForm::from(invocation);
  if (const std::optional<std::string> word = invocation.text("stdin")) {
    give_stdin(*word == "true" ? "" : *word, spec);  // That is the value of a bare flag.
  } else if (!fed_task(spec) && !invocation.has("quiet") && !invocation.json() && !more_items &&
             has_unread_input()) {
    say("stdin is a pipe or a file, but no task gets it; --stdin passes it on");
  }
  const bool is_slurm_node = spec.rendezvous && is_in_slurm_step() && !invocation.has("address");
  const bool is_private =
      is_slurm_node || invocation.has("private") || must_avoid_daemon(invocation, spec);
  // Slurm may know a step's processes only by their descent, so the daemon must stay below us.
  if (is_slurm_node) ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (spec.rendezvous && !invocation.has("quiet") && !invocation.json()) {
    const unsigned fewest = spec.rendezvous->min_nodes;
    say(fmt::format("meeting as one of {}{} at {}", fewest > 0 ? fmt::format("{} to ", fewest) : "",
                    counted(spec.rendezvous->nodes, "node", "nodes"), spec.rendezvous->url));
  }
  const Client& client =
      invocation.client({.private_daemon = is_private, .patience = Patience::after_first_answer});
  run_in_foreground(client, std::move(spec),
                    {.parent = is_private ? "" : enclosing_task(invocation),
                     .form = form,
                     .choice = std::move(choice),
                     .quiet = invocation.has("quiet"),
                     .json = invocation.json(),
                     .stop_daemon = is_private,
                     .requeued_job = invocation.has("requeue") ? Requeuer::own_job() : "",
                     .more_items = std::move(more_items)});
}

Command run_command() {
  return {
      .name = "run",
      .summary = "Run a group in the foreground, and stream its output",
      .details =
          "The first task to fail stops the rest. Ctrl-C interrupts the group, a second one\n"
          "kills it, and Ctrl-Z pauses it. However `run` ends, no process is left.\n\n"
          "Exits with the code of the task to blame, or 128+N for signal N; 124 on a timeout;\n"
          "125 if tether fails; 126 or 127 if CMD cannot be run; 130 if it was interrupted.\n"
          "D is a duration: 500ms, 30s, 1.5m, 1h30m, 2d. Defaults are in parentheses.",
      .takes_program = true,
      .passes_exit_code = true,
      .options = with_group_options(OutputForm::with_options(
          {{"stdin", 'i', "[=TASK]", "Pass stdin to the first task, or to this one"},
           {"show", 0, "TASKS", "Show only the output of these tasks or ranks, such as 0,3"},
           dry_run_option(),
           {"quiet", 'q', "", "Print none of tether's own words but errors"},
           {"private", 0, "", "Use a daemon of its own, gone afterwards"},
           {"requeue", 0, "", "Under Slurm, requeue a job that is pre-empted or out of time"}})),
      .examples = {{"tether run -n 4 -- python train.py", "Train on four ranks"},
                   {"tether run --timeout 10m --log-dir logs -- make test",
                    "Bound a test run, and keep its logs"},
                   {"tether run -f stack.toml", "Bring a stack up, test it and take it down"},
                   {"ls *.log | tether run --each - -k -- gzip {}", "Work through a batch"},
                   {"tether run -t -i -- python3", "Talk to a program on a terminal"}},
      .run = run};
}

}  // namespace tether::cli

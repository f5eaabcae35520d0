#include <unistd.h>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/this_task.h"
#include "client/cli/foreground/foreground.h"
#include "client/cli/output/terminal.h"
#include "client/cli/spec/resolve.h"

namespace tether::cli {
namespace {

int exec_beside(Invocation& invocation) {
  if (invocation.has("tty") && invocation.has("no-tty")) {
    throw UsageError("-t and -T exclude each other");
  }
  TaskSpec task = task_spec(invocation);
  const bool is_typed = ::isatty(STDIN_FILENO) == 1;
  // To read the terminal from the background would stop this process.
  task.open_stdin =
      !invocation.has("no-stdin") && (!is_typed || ::tcgetpgrp(STDIN_FILENO) == ::getpgrp());
  if (is_typed && task.open_stdin && ::isatty(STDOUT_FILENO) == 1 && ::isatty(STDERR_FILENO) == 1 &&
      !invocation.has("no-tty")) {
    task.terminal = terminal_size();
  }
  run_in_foreground(invocation.client({.patience = Patience::after_first_answer}),
                    {.tasks = {std::move(task)}},
                    {.parent = enclosing_task(invocation),
                     .quiet = true,
                     .json = invocation.json(),
                     .beside = invocation.operands[0]});
}

}  // namespace

Command exec_command() {
  return {
      .name = "exec",
      .summary = "Run a command with a group's variables, ports and folder",
      .details =
          "If TARGET is a task, CMD also gets that task's own variables and folder. CMD runs\n"
          "in the foreground as a group of its own, so it never affects TARGET. It gets your\n"
          "stdin, and a terminal if you are at one.\n\n"
          "Exits with CMD's code, or 128+N for signal N; 125 if tether fails; 126 or 127 if CMD\n"
          "cannot be run.",
      .operands = {"TARGET", 1, 1},
      .takes_program = true,
      .passes_exit_code = true,
      .options = {{"env", 'e', "KEY=VALUE", "Set a variable; may be repeated"},
                  {"cwd", 0, "DIR", "Run in this folder, which starts at the group's"},
                  {"tty", 't', "", "Give it a terminal even if you are not at one"},
                  {"no-tty", 'T', "", "Give it no terminal"},
                  {"no-stdin", 0, "", "Leave stdin unread, as in a loop that reads it"}},
      .examples = {{"tether exec dev -- ./manage.py migrate", "Run a one-off against a stack"},
                   {"tether exec dev -- sh -c 'curl localhost:$WEB_PORT'", "Use one of its ports"}},
      .run = exec_beside};
}

}  // namespace tether::cli

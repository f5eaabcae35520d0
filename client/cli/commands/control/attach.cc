#include <csignal>
#include <future>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/this_task.h"
#include "client/cli/foreground/attachment.h"
#include "client/cli/output/terminal.h"
#include "common/text.h"

namespace tether::cli {
namespace {

int attach(Invocation& invocation) {
  const std::string key_text = invocation.text("detach-key").value_or("ctrl-]");
  const std::optional<ControlKey> key = ControlKey::parse(key_text);
  if (!key) {
    throw UsageError("--detach-key: " + common::in_quotes(key_text) +
                     " will not do; write ctrl- and one of \\ ] ^ _, or a letter other than "
                     "h, i, j and m");
  }
  if (invocation.json()) throw UsageError("attach prints no JSON; `tether logs -f --json` does");
  const std::string& operand = invocation.operands[0];
  const auto [group, terminal] =
      std::async(std::launch::async, [&] {
        // gRPC's threads inherit this mask. They must not take the signals that we wait for.
        sigset_t all;
        ::sigfillset(&all);
        ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
        const Target target =
            invocation.client({.patience = Patience::after_first_answer}).target(operand);
        return std::pair{target.group(), target.attach(terminal_size())};
      }).get();
  if (enclosing_task(invocation) == std::to_string(group.id()) + "/" + terminal.task()) {
    throw std::runtime_error("this is that task's own terminal, so its output would never end");
  }
  run_attached(group.task(terminal.task()), terminal,
               {.label = operand.substr(0, operand.find('/')) + "/" + terminal.task(),
                .detach_key = *key,
                .quiet = invocation.has("quiet")});
}

}  // namespace

Command attach_command() {
  return {
      .name = "attach",
      .summary = "Join the terminal of a task",
      .details =
          "TARGET may be a whole group if only one of its tasks has a terminal (from -t or tty = "
          "true).\n"
          "Every key goes to the task, Ctrl-C too, except Ctrl-], which detaches and leaves it\n"
          "running. If stdin is a pipe, it is typed, and its end detaches.",
      .operands = {"TARGET", 1, 1},
      .options = {{"detach-key", 0, "KEY", "Detach by this key, such as ctrl-q"},
                  {"quiet", 'q', "", "Print none of tether's own words but errors"}},
      .examples = {{"tether attach dev/web", "Answer a debugger in one service of a stack"},
                   {"echo continue | tether attach train/rank.1", "Type one line"}},
      .run = attach};
}

}  // namespace tether::cli

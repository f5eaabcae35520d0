#include "client/cli/commands/commands.h"

namespace tether::cli {
namespace {

void await_gone(const Target& target) {
  try {
    target.wait();
  } catch (const Error& error) {
    // It has ended and been removed while we waited for another.
    if (error.code() != ErrorCode::not_found) throw;
  }
}

int interrupt(Invocation& invocation) {
  const std::vector<std::string> reasons = invocation.all("reason");
  const InterruptOptions options{.grace = invocation.duration("grace"),
                                 .force = invocation.has("force")};
  const Client& client = invocation.client({.patience = Patience::after_first_answer});

  std::vector<Target> stopping;
  const int exit_code = invocation.for_each_operand([&](const std::string& operand) {
    const Target target = client.target(operand);
    target.interrupt(reasons.empty() ? "" : reasons.back(), options);
    stopping.push_back(target);
  });
  for (const Target& target : stopping) {
    if (!invocation.has("no-wait")) await_gone(target);
    invocation.confirm(target.group());
  }
  return exit_code;
}

}  // namespace

Command interrupt_command() {
  return {.name = "interrupt",
          .summary = "Stop groups or tasks, and wait until they are gone",
          .details = "TARGET is GROUP or GROUP/TASK. What has already ended is left as it is.",
          .operands = {"TARGET...", 1, Operands::kMany},
          .options = {{"reason", 0, "TEXT", "Record why"},
                      {"grace", 0, "D", "Time from the stop signal to SIGKILL"},
                      {"force", 0, "", "Kill now"},
                      {"no-wait", 0, "", "Return once the stop has begun"}},
          .examples = {{"tether interrupt train --reason 'loss diverged'", "Stop a group"},
                       {"tether interrupt 7/rank.2 --force", "Kill one task"}},
          .run = interrupt};
}

Command stop_command() {
  Command command = interrupt_command();
  command.name = "stop";
  command.summary = "Another name for interrupt";
  command.examples = {{"tether stop dev", "Take a stack down"}};
  return command;
}

}  // namespace tether::cli

#include <fmt/format.h>

#include "client/cli/commands/commands.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "common/text.h"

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

// Returns the groups that are being stopped.
std::vector<Target> interrupt_queue(Invocation& invocation, const std::string& queue,
                                    const std::string& reason, const InterruptOptions& options) {
  const Client& client = invocation.client();
  const InterruptedQueue result = client.interrupt_queue(
      queue, reason,
      {.grace = options.grace, .force = options.force, .all_users = invocation.has("all-users")});
  if (!invocation.json()) {
    say(fmt::format("interrupting {} of queue {}", counted(result.groups.size(), "group", "groups"),
                    common::in_quotes(queue)));
  }
  if (result.others > 0) {
    say(fmt::format("left alone: {} of other users, which an admin can take with --all-users",
                    counted(result.others, "group", "groups")));
  }
  std::vector<Target> stopping;
  stopping.reserve(result.groups.size());
  for (const GroupId id : result.groups) stopping.push_back(client.group(id));
  return stopping;
}

int interrupt(Invocation& invocation) {
  const std::optional<std::string> queue = invocation.text("queue");
  if (queue.has_value() != invocation.operands.empty()) {
    throw UsageError(queue ? "interrupt takes targets or --queue, not both"
                           : "interrupt needs TARGET... or --queue NAME");
  }
  if (!queue && invocation.has("all-users")) throw UsageError("--all-users goes with --queue");
  const std::vector<std::string> reasons = invocation.all("reason");
  const std::string reason = reasons.empty() ? "" : reasons.back();
  const InterruptOptions options{.grace = invocation.duration("grace"),
                                 .force = invocation.has("force")};
  const Client& client = invocation.client({.patience = Patience::after_first_answer});

  std::vector<Target> stopping;
  if (queue) stopping = interrupt_queue(invocation, *queue, reason, options);
  const int exit_code = invocation.for_each_operand([&](const std::string& operand) {
    const Target target = client.target(operand);
    target.interrupt(reason, options);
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
  return {
      .name = "interrupt",
      .summary = "Stop groups or tasks, and wait until they are gone",
      .details = "What has already ended is left as it is.",
      .operands = {"[TARGET...]", 0, Operands::kMany},
      .options = {{"queue", 0, "NAME", "In place of TARGET: all your live groups in this queue"},
                  {"all-users", 0, "", "With --queue, for an admin: those of all users"},
                  {"reason", 0, "TEXT", "Record why"},
                  {"grace", 0, "D", "Time from the stop signal to SIGKILL"},
                  {"force", 0, "", "Kill now"},
                  {"no-wait", 0, "", "Return once the stop has begun"}},
      .examples = {{"tether interrupt train --reason 'loss diverged'", "Stop a group"},
                   {"tether interrupt 7/rank.2 --force", "Kill one task"},
                   {"tether interrupt --queue night", "Stop what runs there, and all that waits"}},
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

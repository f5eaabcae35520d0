#include "client/cli/commands/commands.h"
#include "client/cli/output/console.h"
#include "client/cli/output/json.h"
#include "client/cli/output/table.h"

namespace tether::cli {
namespace {

int change(Invocation& invocation, const QueueOptions& options) {
  const QueueStatus queue = invocation.client().set_queue(invocation.operands[0], options);
  if (invocation.json()) print(queue_json(queue));
  return 0;
}

int set(Invocation& invocation) {
  const auto slots = invocation.number("slots", 1, UINT32_MAX);
  if (!slots) throw UsageError("queue set needs --slots N");
  return change(invocation, {.slots = static_cast<unsigned>(*slots)});
}

int remove_queues(Invocation& invocation) {
  return invocation.for_each_operand([&](const std::string& name) {
    const QueueStatus queue = invocation.client().remove_queue(name);
    if (invocation.json()) print(queue_json(queue));
  });
}

int list(Invocation& invocation) {
  const std::vector<QueueStatus> queues = invocation.client().queues();
  Table table;
  table.add({"QUEUE", "STATE", "SLOTS", "RUNNING", "QUEUED"});
  for (const QueueStatus& queue : queues) {
    table.add({queue.name, queue.paused ? "paused" : "open", std::to_string(queue.slots),
               std::to_string(queue.running), std::to_string(queue.queued)});
  }
  print(invocation.json() ? queues_json(queues) : table.render(stdout_width()));
  return 0;
}

}  // namespace

Command queue_set_command() {
  return {
      .name = "queue set",
      .summary = "Say how many of a queue's groups may run at once",
      .details = "A queue comes to be at its first use, with one slot. Fewer slots stop no group.",
      .operands = {"NAME", 1, 1},
      .options = {{"slots", 0, "N", "So many at once"}},
      .examples = {{"tether queue set builds --slots 4", "Run four builds at a time"}},
      .run = set};
}

Command queue_rm_command() {
  return {.name = "queue rm",
          .summary = "Forget queues that have no live group",
          .details = "Their ended groups stay in the history; `rm --queue NAME` deletes those.",
          .operands = {"NAME...", 1, Operands::kMany},
          .examples = {{"tether queue rm nigth", "Remove one that a slip has made"}},
          .run = remove_queues};
}

Command queue_list_command() {
  return {.name = "queue list",
          .summary = "List the queues",
          .examples = {{"tether queue list", "See what runs and what waits"}},
          .run = list};
}

Command queue_pause_command() {
  return {.name = "queue pause",
          .summary = "Start no more of a queue's groups",
          .details = "Those that run go on.",
          .operands = {"NAME", 1, 1},
          .examples = {{"tether queue pause builds", "Let the machine run empty"}},
          .run = [](Invocation& invocation) { return change(invocation, {.paused = true}); }};
}

Command queue_resume_command() {
  return {.name = "queue resume",
          .summary = "Let a paused queue go on",
          .operands = {"NAME", 1, 1},
          .examples = {{"tether queue resume builds", "Start what has waited"}},
          .run = [](Invocation& invocation) { return change(invocation, {.paused = false}); }};
}

}  // namespace tether::cli

#include "client/cli/commands/commands.h"
#include "client/cli/output/console.h"
#include "client/cli/output/json.h"
#include "client/cli/spec/resolve.h"

namespace tether::cli {
namespace {

int add_task(Invocation& invocation) {
  TaskSpec task = task_spec(invocation);
  task.name = invocation.text("name").value_or("");
  const Group group = invocation.client().group(invocation.operands[0]);
  const std::string name = group.add(task);
  print(invocation.json() ? added_json(group.id(), name) : name + "\n");
  return 0;
}

}  // namespace

Command add_command() {
  return {
      .name = "add",
      .summary = "Add a task to a live group, and print its name",
      .details =
          "The task gets your environment and folder, and those of the group's variables that\n"
          "you lack. In a group of services its end, even a failure, stops nothing else.",
      .operands = {"GROUP", 1, 1},
      .takes_program = true,
      .options = with_task_options({{"name", 0, "NAME", "Name the task (after its program)"}}),
      .examples = {{"tether add train --name eval -- python eval.py", "Evaluate beside the ranks"}},
      .run = add_task};
}

}  // namespace tether::cli

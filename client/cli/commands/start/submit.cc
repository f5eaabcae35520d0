#include <fmt/format.h>
#include "client/cli/commands/commands.h"
#include "client/cli/commands/control/wait_ready.h"
#include "client/cli/output/console.h"
#include "client/cli/output/json.h"
#include "client/cli/spec/resolve.h"

namespace tether::cli {
namespace {

int submit(Invocation& invocation) {
  const GroupSpec spec = resolve_group(invocation).spec;
  if (spec.tasks.empty()) return 0;
  const Group group = invocation.client().submit(spec);
  print(invocation.json() ? id_json(group.id()) : fmt::format("{}\n", group.id()));
  return wait_if_asked(invocation, group);
}

}  // namespace

Command submit_command() {
  return {.name = "submit",
          .summary = "Run a group in the background, and print its id",
          .details = "D is a duration: 500ms, 30s, 1.5m, 1h30m, 2d.",
          .takes_program = true,
          .options = with_group_options({wait_ready_option()}),
          .examples = {{"tether submit --name train -n 4 -- python train.py",
                        "Start a run that outlasts this terminal"},
                       {"tether submit --queue gpu --gpus 1 -- python eval.py", "Wait for a turn"},
                       {"id=$(tether submit -- make all) && tether wait \"$id\"",
                        "Start now, and wait later"}},
          .run = submit};
}

}  // namespace tether::cli

#include <fmt/format.h>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/control/wait_ready.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "client/cli/output/plan_text.h"
#include "client/cli/spec/resolve.h"
#include "common/text.h"

namespace tether::cli {
namespace {

std::string last_line_of(const Plan& plan, const std::string& name, bool is_dry_run) {
  const std::string group = plan.id == 0
                                ? "a new group " + common::in_quotes(name)
                                : common::printable(group_label({.id = plan.id, .name = name}));
  if (plan.changes.empty()) return group + ": nothing to change\n";
  if (is_dry_run) return group + ": this is only the plan, and nothing was done\n";
  return group + (plan.submitted ? ": submitted\n" : ": applied\n");
}

int apply_files(Invocation& invocation) {
  if (!invocation.has("file")) throw UsageError("apply needs -f FILE");
  const GroupSpec spec = resolve_group(invocation).spec;
  if (spec.name.empty()) {
    throw UsageError(
        "apply finds its group by name, so it needs `name = \"…\"` in the file, or --name NAME");
  }
  if (spec.tasks.empty()) return 0;
  const bool is_dry_run = invocation.has("dry-run");
  const Client& client = invocation.client();
  const Plan plan =
      client.apply(spec, {.dry_run = is_dry_run, .keep_others = invocation.has("only")});
  print(invocation.json() ? plan_json(plan)
                          : plan_text(plan) + last_line_of(plan, spec.name, is_dry_run));
  return is_dry_run ? 0 : wait_if_asked(invocation, client.group(plan.id));
}

}  // namespace

Command apply_command() {
  return {
      .name = "apply",
      .summary = "Bring a live group to what its file now says, or start it",
      .details =
          "The group is found by its name. Only the tasks that have changed restart, new ones\n"
          "start and removed ones stop, in the order of `after`. Free ports keep their numbers.\n"
          "With --only, the other tasks are left as they are. A bad file changes nothing.",
      .options =
          with_group_options({{"dry-run", 0, "", "Only print the plan"}, wait_ready_option()}),
      .examples = {{"tether apply -f stack.toml --wait-ready", "Take an edit over"},
                   {"tether apply -f stack.toml -f mine.toml --dry-run",
                    "See what an override would do"}},
      .run = apply_files};
}

}  // namespace tether::cli

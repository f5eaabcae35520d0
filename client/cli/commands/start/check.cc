#include "client/cli/commands/commands.h"
#include "client/cli/output/console.h"
#include "client/cli/output/json.h"
#include "client/cli/spec/resolve.h"
#include "client/cli/spec/spec_text.h"

namespace tether::cli {
namespace {

int check(Invocation& invocation) {
  if (!invocation.has("file")) throw UsageError("check needs -f FILE");
  files::GroupFile group = resolve_group(invocation);
  for (const std::string& hint : group.hints) say(hint);
  const GroupSpec spec = as_checked(std::move(group));
  print(invocation.json() ? spec_json(spec) : spec_text(spec));
  return 0;
}

}  // namespace

Command check_command() {
  return {.name = "check",
          .summary = "Check a group file, and print it resolved",
          .details =
              "Needs no daemon, and starts nothing. The options apply as they would to `run`.\n"
              "The values from env files are printed too. Exits with 2 if a file is wrong.",
          .options = with_group_options({}),
          .examples = {{"tether check -f stack.toml", "See what would run"},
                       {"tether check -f Procfile --json | jq '.tasks[0].env'",
                        "See how .env is read"}},
          .run = check};
}

}  // namespace tether::cli

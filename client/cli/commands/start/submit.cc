#include <fmt/format.h>

#include <iterator>

#include "client/cli/batch/dry_run.h"
#include "client/cli/batch/feeder.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/control/wait_ready.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "client/cli/spec/resolve.h"

namespace tether::cli {
namespace {

// While more items are to come the group is attached, so that it cannot wait for ever for a command
// that was killed. If the daemon cannot watch this process, all items are read first.
Group submit_items(const Client& client, files::GroupFile& file) {
  if (!file.more_items) return client.submit(file.spec);
  try {
    return client.submit(file.spec, {.attached = true, .more_items = true});
  } catch (const Error& error) {
    if (error.code() != ErrorCode::failed_precondition) throw;
  }
  std::ranges::move(std::exchange(file.more_items, nullptr)->read_all(),
                    std::back_inserter(file.spec.tasks[0].items));
  return client.submit(file.spec);
}

// False if the group ended before its input did.
bool feed_rest(const Group& group, const files::GroupFile& file) {
  const FeedResult fed = feed_items(group, *file.more_items,
                                    {.submitted = file.spec.tasks[0].items.size(),
                                     .ahead = kSubmitAhead,
                                     .at_once = file.spec.max_parallel,
                                     .detach = true});
  const std::string has = fmt::format("group {} has only the first {}", group.id(),
                                      counted(fed.taken, "item", "items"));
  if (!fed.error.empty()) throw files::FileError(fed.error + "; " + has);
  if (fed.was_cut_off) say(has + ": it ended before its input did");
  return !fed.was_cut_off;
}

int submit(Invocation& invocation) {
  // A daemon on another host cannot watch this process either.
  files::GroupFile file =
      resolve_group(invocation, is_remote(invocation) ? std::nullopt : std::optional{kSubmitAhead});
  if (invocation.has("dry-run")) print_commands(invocation, file);
  if (invocation.has("dry-run") || file.spec.tasks.empty()) return 0;
  const Group group = submit_items(invocation.client(), file);
  print(invocation.json() ? id_json(group.id()) : fmt::format("{}\n", group.id()));
  if (file.spec.start_at || file.spec.delay) {
    const GroupStatus status = group.summary();
    if (status.start_at) say(group_label(status) + " " + waiting_line(status));
  }
  if (file.more_items && !feed_rest(group, file)) return 1;
  return wait_if_asked(invocation, group);
}

}  // namespace

Command submit_command() {
  return {.name = "submit",
          .summary = "Run a group in the background, and print its id",
          .details = "D is a duration: 500ms, 30s, 1.5m, 1h30m, 2d. Defaults are in parentheses.",
          .takes_program = true,
          .options = with_group_options({wait_ready_option(), dry_run_option()}),
          .examples = {{"tether submit --name train -n 4 -- python train.py",
                        "Start a run that outlasts this terminal"},
                       {"tether submit --queue gpu --gpus 1 -- python eval.py", "Wait for a turn"},
                       {"tether submit --at 02:00 -- ./backup.sh", "Start in the night"},
                       {"id=$(tether submit -- make all) && tether wait \"$id\"",
                        "Start now, and wait later"}},
          .run = submit};
}

}  // namespace tether::cli

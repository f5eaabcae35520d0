#include "client/cli/foreground/output_form.h"

#include <unistd.h>

#include <algorithm>

#include "client/cli/output/console.h"

namespace tether::cli {

OutputForm OutputForm::from(const Arguments& arguments) {
  if (arguments.has("raw") && arguments.has("no-names")) {
    throw UsageError(
        "--raw and --no-names exclude each other: the first passes bytes on as they come, and the "
        "second whole lines");
  }
  return {.raw = arguments.has("raw"),
          .no_names = arguments.has("no-names"),
          .grouping = arguments.has("keep-order")     ? LogGrouping::in_order
                      : arguments.has("group-output") ? LogGrouping::as_ended
                                                      : LogGrouping::none};
}

std::vector<Option> OutputForm::with_options(std::vector<Option> others) {
  others.insert(others.end(),
                {{"group-output", 0, "", "Write each task's output in one piece when it ends"},
                 {"keep-order", 0, "", "As --group-output, but in the order of the items or tasks"},
                 {"no-names", 0, "", "Write whole lines, without task names"},
                 {"raw", 0, "", "Pass bytes on as they come, even if lines then mix"}});
  return others;
}

ShapeOptions OutputForm::shape() const {
  ShapeOptions options = ShapeOptions::for_console();
  options.raw = raw || is_grouped();
  options.no_names = no_names;
  options.merges_streams = is_grouped() && is_one_destination();
  return options;
}

bool OutputForm::joins_streams(const GroupSpec& spec, bool has_more_items) const {
  const auto has_terminal = [](const TaskSpec& task) { return task.terminal.has_value(); };
  if (std::ranges::all_of(spec.tasks, has_terminal)) return false;
  const TaskSpec& first = spec.tasks.front();
  return joins_streams(spec.tasks.size() == 1 && first.replicas <= 1 && first.items.size() <= 1 &&
                       !has_more_items);
}

bool OutputForm::joins_streams(bool is_one_task) const {
  if (!is_one_destination()) return false;
  if (is_one_task) return true;
  // Nobody has asked for the two to meet on a terminal, and `logs > FILE` may well come next.
  return (raw || is_grouped()) && ::isatty(STDOUT_FILENO) != 1;
}

}  // namespace tether::cli

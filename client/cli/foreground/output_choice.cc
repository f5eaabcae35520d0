#include "client/cli/foreground/output_choice.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "client/cli/args/arguments.h"
#include "client/cli/output/console.h"
#include "common/parse_number.h"
#include "common/text.h"
#include "tether/error.h"

namespace tether::cli {
namespace {

constexpr unsigned kCulpritLines = 40;
constexpr std::size_t kCulpritBytes = 16 << 10;

// "rank" and "3" for "rank.3".
std::pair<std::string, std::string> stem_and_number(const std::string& name) {
  const std::size_t dot = name.rfind('.');
  if (dot == std::string::npos) return {name, ""};
  const std::string number = name.substr(dot + 1);
  return common::parse_number<unsigned>(number) ? std::pair{name.substr(0, dot), number}
                                                : std::pair{name, std::string{}};
}

void check_shown(const std::string& word, const GroupSpec& spec, bool has_more_items) {
  std::vector<std::string> names;
  for (const TaskSpec& task : spec.tasks) {
    const std::string name = names.emplace_back(task_spec_name(task, spec));
    if (word == name) return;
    const auto number = common::parse_number<unsigned>(
        word.starts_with(name + ".") ? word.substr(name.size() + 1) : word);
    // On several nodes the ranks are not known yet, and this one may be another node's.
    if (number &&
        (spec.rendezvous || has_more_items || *number < task.replicas + task.items.size()))
      return;
  }
  throw UsageError("--show: the group has no task or rank " + common::in_quotes(word) +
                   common::did_you_mean(word, names));
}

}  // namespace

std::string task_spec_name(const TaskSpec& task, const GroupSpec& spec) {
  if (!task.name.empty()) return task.name;
  if (!task.items.empty()) return "job";
  return task.replicas > 0 || spec.rendezvous ? "rank" : "main";
}

OutputChoice show_only(const std::vector<std::string>& lists, const GroupSpec& spec,
                       bool has_more_items) {
  if (lists.empty()) return {};
  std::set<std::string> shown;
  for (const std::string& list : lists) {
    for (const std::string& word : common::split(list, ',')) {
      check_shown(word, spec, has_more_items);
      shown.insert(word);
    }
  }
  return {.is_shown = [shown](const LogChunk& chunk) {
    const auto [stem, number] = stem_and_number(chunk.task);
    return shown.contains(chunk.task) || shown.contains(stem) || shown.contains(number);
  }};
}

void show_hidden_culprit(const OutputChoice& choice, const Group& group,
                         const GroupStatus& status) {
  if (!choice.is_shown || status.state != GroupState::failed || !status.cause ||
      status.cause->task.empty()) {
    return;
  }
  std::string text;
  try {
    const LogOptions end{.tail = kCulpritLines, .stream = OutputStream::err};
    group.task(status.cause->task).read_logs(end, [&](const LogBatch& batch) {
      for (const LogChunk& chunk : batch.chunks) {
        if (!choice.is_shown(chunk)) text += chunk.data;
      }
      text.erase(0, text.size() - std::min(text.size(), kCulpritBytes));
    });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::not_found) throw;  // Else it ran on another node.
  }
  if (text.empty()) return;
  say("the output of " + common::printable(status.cause->task) +
      " was not shown. Its stderr ends:");
  write_fully(STDERR_FILENO, text.ends_with('\n') ? text : text + "\n");
}

}  // namespace tether::cli

#include "daemon/core/rules/watching.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "daemon/core/rules/program.h"
#include "daemon/core/rules/validate.h"

namespace tether::core {
namespace {

constexpr std::size_t kMostPatterns = 100;
constexpr std::size_t kMostExpandedPatterns = 1000;
constexpr std::size_t kLongestPattern = 1024;
constexpr std::size_t kMostWatchedSpecs = 100;

// The places of the "{", the commas and the "}" of the first choice in `pattern` that holds no
// other. Empty if it has none.
std::vector<std::size_t> first_choice(const std::string& pattern) {
  std::vector<std::vector<std::size_t>> open;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const char c = pattern[at];
    if (c == '\\') ++at;
    if (c == '{') open.emplace_back();
    if (open.empty() || (c != '{' && c != ',' && c != '}')) continue;
    open.back().push_back(at);
    if (c != '}') continue;
    if (open.back().size() > 2) return open.back();
    open.pop_back();
  }
  return {};
}

// "*.{c,h}" becomes "*.c" and "*.h". It stops early, once there are too many.
std::vector<std::string> without_choices(std::vector<std::string> patterns) {
  for (std::size_t i = 0; i < patterns.size() && patterns.size() <= kMostExpandedPatterns;) {
    const std::string pattern = patterns[i];
    const std::vector<std::size_t> marks = first_choice(pattern);
    if (marks.empty()) ++i;
    for (std::size_t n = 1; n < marks.size(); ++n) {
      (n == 1 ? patterns[i] : patterns.emplace_back()) =
          pattern.substr(0, marks[0]) +
          pattern.substr(marks[n - 1] + 1, marks[n] - marks[n - 1] - 1) +
          pattern.substr(marks.back() + 1);
    }
  }
  return patterns;
}

}  // namespace

void validate_watch(const TaskSpec& spec, const Group& group) {
  if (!spec.is_watched()) return;
  const std::string field = "tasks." + spec.name + ".watch";
  const auto require = [&](bool holds, const std::string& problem) {
    if (!holds) throw Refusal{Refusal::Code::invalid, field + ": " + problem};
  };
  require(!spec.is_batch(), "a batch cannot watch files");
  require(!group.spec.rendezvous, "a group on several nodes cannot watch files");
  require(spec.watch.size() <= kMostPatterns, "more than 100 patterns");
  require(group.watched_specs.size() < kMostWatchedSpecs || group.spec_by_name.contains(spec.name),
          "at most 100 tasks of a group may watch files");
  for (const std::string& pattern : spec.watch) {
    validate_text(field, pattern, kLongestPattern);
    require(!pattern.empty() && pattern != "!", "a pattern is empty");
    require(!pattern.starts_with("~/"),
            common::in_quotes(pattern) + ": ~ is not expanded; write the whole path");
  }
  require(!std::ranges::all_of(spec.watch, [](const std::string& text) { return text[0] == '!'; }),
          R"(each pattern leaves files out; add one such as "**")");
  require(without_choices(spec.watch).size() <= kMostExpandedPatterns,
          "its {…} make more than 1000 patterns");
}

std::string watch_folder(const Group& group, const TaskSpec& spec) {
  const std::string& inherited =
      (spec.surroundings ? *spec.surroundings : group.spec.surroundings).cwd;
  // A client on another host hands no folder down, and names the task's.
  return inherited == "/" && spec.cwd.starts_with('/') ? spec.cwd : inherited;
}

Program watcher_program(const Settings& settings, const Group& group, const TaskSpec& spec) {
  std::vector<std::string> argv = without_choices(spec.watch);
  argv.insert(argv.begin(), {"tether-watch", watch_folder(group, spec)});
  Program program = own_program(settings, group, std::move(argv));
  program.is_lasting = true;
  return program;
}

bool awaits_another_run(const Group& group, bool jobs_only) {
  for (const std::size_t index : group.watched_specs) {
    const TaskSpec& spec = group.task_specs[index];
    if (spec.is_extra || (jobs_only && spec.kind != TaskKind::job)) continue;
    for (const TaskIndex task : group.tasks_of(index)) {
      if (group.tasks[task].state == TaskState::succeeded && !group.tasks[task].is_removed &&
          !group.attempt(task).restart.interrupted)
        return true;
    }
  }
  return false;
}

}  // namespace tether::core

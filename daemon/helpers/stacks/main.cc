// tether-stacks: takes the stacks of tasks, and leaves them running. The daemon runs it under a
// keeper, as their owner.
//
//   tether-stacks [--summaries] --within MILLISECONDS SUBJECT...
//
// subjects.h says what a SUBJECT is. `tether stacks --pid` runs this too, with no daemon.
// stdout is one line: a tether.v1.Stacks in JSON. On stderr, the first line is the name of the odd
// task or empty, and the others are sentences of evidence. With --summaries, a line for each task
// follows, by which it can be compared with those on other nodes.

#include <unistd.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/fd.h"
#include "common/parse_number.h"
#include "common/user_signals.h"
#include "daemon/helpers/stacks/collect.h"
#include "daemon/helpers/stacks/compare.h"
#include "daemon/helpers/stacks/output.h"
#include "daemon/helpers/stacks/subjects.h"

namespace tether::stacks {
namespace {

struct Request {
  std::chrono::milliseconds within{};
  std::vector<Subject> subjects;
};

std::optional<Request> read_arguments(std::span<const std::string_view> words) {
  if (words.size() % 3 != 2 || words[0] != "--within") return std::nullopt;
  const auto milliseconds = common::parse_number<std::uint32_t>(words[1]);
  if (!milliseconds) return std::nullopt;
  std::optional<std::vector<Subject>> subjects = read_subjects(words.subspan(2));
  if (!subjects) return std::nullopt;
  return Request{std::chrono::milliseconds{*milliseconds}, std::move(*subjects)};
}

int run(std::span<const std::string_view> words) {
  const bool with_summaries = !words.empty() && words[0] == "--summaries";
  const std::optional<Request> request = read_arguments(words.subspan(with_summaries ? 1 : 0));
  if (!request) {
    common::write_all(STDERR_FILENO,
                      "tether-stacks is run by tetherd; use `tether stacks GROUP`\n");
    return 2;
  }
  if (const std::string refusal = tracing_refusal(request->subjects); !refusal.empty()) {
    common::write_all(STDERR_FILENO, refusal + '\n');
    return 1;
  }
  // The last tenth is for comparing and writing.
  const Collection collection = collect(request->subjects, Clock::now() + request->within * 9 / 10);
  const Comparison comparison = compare(collection.tasks);
  if (!common::write_all(STDOUT_FILENO, to_json(comparison.groups, collection.notes) + '\n'))
    return 1;
  std::string verdict = comparison.odd_task + '\n';
  for (const std::string& sentence : comparison.evidence) verdict += sentence + '\n';
  for (const core::StackSummary& summary : comparison.summaries) {
    if (with_summaries) verdict += to_line(summary) + '\n';
  }
  return common::write_all(STDERR_FILENO, verdict) ? 0 : 1;
}

}  // namespace
}  // namespace tether::stacks

int main(int argc, char** argv) {
  tether::common::ignore_user_signals();
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  ::_exit(tether::stacks::run(words));
}

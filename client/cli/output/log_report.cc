#include "client/cli/output/log_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "client/cli/output/describe.h"
#include "client/files/log_files.h"
#include "common/diagnosis/blame.h"

namespace tether::cli {
namespace {

constexpr std::size_t kMostKeptBytes = 16 << 20;

CauseKind kind_of(diagnosis::Fault fault) {
  using diagnosis::Fault;
  switch (fault) {
    case Fault::exit:
      return CauseKind::exit;
    case Fault::signal:
      return CauseKind::signal;
    case Fault::oom:
      return CauseKind::oom;
    case Fault::early_exit:
      return CauseKind::early_exit;
    case Fault::stall:
      return CauseKind::stall;
    case Fault::timeout:
      return CauseKind::timeout;
    case Fault::lost:
      return CauseKind::lost;
    case Fault::interrupt:
      return CauseKind::interrupt;
  }
  return CauseKind::unknown;
}

std::string task_of(std::optional<diagnosis::Rank> rank) {
  return rank ? diagnosis::rank_name(*rank) : "";
}

Cause cause_of(const diagnosis::Blame& blame) {
  const diagnosis::Symptom& symptom = *blame.cause;
  Cause cause{.kind = kind_of(*symptom.fault),
              .task = task_of(symptom.rank),
              .exit_code = blame.exit_code,
              .signal = symptom.rank_signal,
              .message = symptom.message,
              .evidence = symptom.evidence,
              .host = blame.host == "localhost" ? "" : blame.host,
              .rank = symptom.rank,
              .host_fault = symptom.host_fault};
  if (!symptom.place.empty())
    cause.evidence.insert(cause.evidence.begin(), "it failed at " + symptom.place);
  return cause;
}

GroupStatus status_of(const diagnosis::Blame& blame) {
  GroupStatus status;
  status.state = GroupState::failed;
  if (blame.cause) status.cause = cause_of(blame);
  const auto first =
      std::ranges::find_if(blame.moments, [](const auto& each) { return each.rank.has_value(); });
  if (blame.cause && blame.is_ordered && first != blame.moments.end())
    status.first_failure = task_of(first->rank);
  for (const diagnosis::RankEnd& rank : blame.ranks) {
    TaskStatus task{.name = task_of(rank.rank),
                    .index = rank.rank,
                    .victim = rank.is_victim,
                    .last_error = rank.error};
    if (!rank.error.empty()) task.failure = Cause{.message = rank.error};
    status.tasks.push_back(std::move(task));
  }
  return status;
}

// How much of their paths names the folder that holds all the files.
std::size_t common_folder_size(const std::vector<std::string>& paths) {
  std::string_view shared = paths[0];
  for (const std::string& path : paths)
    shared = shared.substr(0, std::ranges::mismatch(shared, path).in1 - shared.begin());
  return shared.rfind('/') + 1;
}

}  // namespace

LogReport report_on_logs(const std::vector<std::string>& paths) {
  LogReport report;
  diagnosis::Excerpt excerpt{kMostKeptBytes};
  std::vector<std::string> skipped;
  for (const files::LogFile& file : files::find_log_files(paths)) {
    excerpt.begin_file(file.path == "-" ? "stdin" : file.path, file.rank);
    const bool is_text =
        files::read_log_file(file, [&](std::string_view data) { excerpt.feed({.data = data}); });
    excerpt.end_file();
    (is_text ? report.files : skipped).push_back(excerpt.files().back().name);
    report.line_count += excerpt.files().back().line_count;
  }
  if (report.files.empty())
    throw std::runtime_error("none of the files is plain text: " + name_list(skipped, 3));

  diagnosis::Blame blame = diagnosis::find_blame(excerpt);
  report.status = status_of(blame);
  report.last_lines = std::move(blame.last_lines);
  report.are_last_lines_own = blame.are_last_lines_own;
  const std::size_t folder = common_folder_size(report.files);
  for (diagnosis::Moment& moment : blame.moments) {
    const std::string file =
        report.files.size() == 1 ? "line " : excerpt.files()[moment.file].name.substr(folder) + ":";
    report.timeline.push_back(
        {file + std::to_string(moment.line), task_of(moment.rank), std::move(moment.what)});
  }
  report.unknowns = std::move(blame.unknowns);
  if (excerpt.has_dropped_lines())
    report.unknowns.emplace_back(
        "the earliest errors: there are so many that only the later ones were kept");
  if (!skipped.empty())
    report.unknowns.push_back("what is in the files that are not plain text: " +
                              name_list(skipped, 3));
  return report;
}

}  // namespace tether::cli

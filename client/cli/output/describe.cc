#include "client/cli/output/describe.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ctime>
#include <span>

#include <map>

#include "client/cli/output/console.h"
#include "common/ranks.h"
#include "common/text.h"
#include "common/units.h"

namespace tether::cli {
namespace {

constexpr std::size_t kEvidenceInSummary = 3;

bool is_inside_task(const Cause& cause) {
  return common::culprit_label(cause.task, cause.rank) != cause.task;
}

}  // namespace

std::string utc_time(Time time) {
  const auto milliseconds = time.time_since_epoch() / std::chrono::milliseconds{1} % 1000;
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(time)),
                     milliseconds);
}

std::string future_time(Time time) {
  const auto left =
      std::chrono::ceil<std::chrono::seconds>(time - std::chrono::system_clock::now());
  return local_time(time) + (left.count() > 0 ? ", in " + common::format_duration(left) : "");
}

std::string waiting_line(const GroupStatus& group) {
  if (group.waiting_for.empty()) return "";
  if (!group.start_at) return "waits for " + group.waiting_for;
  const std::string start = "starts at " + future_time(*group.start_at);
  return group.waiting_for.starts_with("group") ? start + ", after " + group.waiting_for : start;
}

std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string name_list(const std::vector<std::string>& names, std::size_t most) {
  if (names.size() <= most) return fmt::to_string(fmt::join(names, ", "));
  const auto named = std::span{names}.first(most - 1);
  return fmt::format("{} and {} more", fmt::join(named, ", "), names.size() - named.size());
}

std::string group_label(const GroupStatus& group) {
  return group.name.empty() ? fmt::format("group {}", group.id)
                            : fmt::format("group {} ({})", group.id, group.name);
}

std::string outcome_line(const GroupStatus& group) {
  return fmt::format("{}: {}{}", common::printable(group_label(group)), to_string(group.state),
                     group.exit_code ? fmt::format(", exit code {}", *group.exit_code) : "");
}

std::string cause_line(const Cause& cause) {
  const std::string who = common::culprit_label(cause.task, cause.rank) +
                          (cause.task.empty() || cause.host.empty() ? "" : " on ") + cause.host;
  return (who.empty() ? "" : who + ": ") +
         (cause.message.empty() ? std::string{to_string(cause.kind)} : cause.message);
}

std::vector<std::string> debugger_hint(const Cause& cause) {
  if (cause.message.find("BdbQuit") == std::string::npos) return {};
  const std::string task = cause.task.empty() ? "TASK" : cause.task;
  return {"BdbQuit means that Python stopped at a breakpoint, and its debugger got no input.",
          fmt::format("To answer it, use `tether run --stdin={0}`; or start it with -t, and use "
                      "`tether attach GROUP/{0}`.",
                      task)};
}

void add_stuck_rows(Table& table, const GroupStatus& group) {
  if (!group.stuck) return;
  table.add({"", "looks stuck", "since " + local_time(group.stuck->since)});
  table.add({"", "", group.stuck->summary});
  for (const std::string& sentence : group.stuck->evidence) table.add({"", "", sentence});
}

void add_node_rows(Table& table, const GroupStatus& group) {
  constexpr std::size_t kMostHosts = 8;
  std::map<std::string, std::vector<std::string>> hosts_by_error;
  for (const NodeStatus& node : group.nodes) {
    if (!node.error.empty()) hosts_by_error[node.error].push_back(node.host);
  }
  for (const auto& [error, hosts] : hosts_by_error)
    table.add({"", "missing", name_list(hosts, kMostHosts) + ": " + error});
}

std::string counts_line(const TaskCounts& counts) {
  const std::pair<unsigned, const char*> parts[] = {
      {counts.running, " running"},         {counts.pending, " pending"},
      {counts.succeeded, " succeeded"},     {counts.failed, " failed"},
      {counts.interrupted, " interrupted"}, {counts.skipped, " skipped"}};
  std::string line;
  for (const auto& [count, state] : parts) {
    if (count > 0) line += fmt::format("{}{}{}", line.empty() ? "" : ", ", count, state);
  }
  return line;
}

std::string dropped_line(const LogChunk& chunk) {
  return fmt::format("{}: {} of output dropped here (rotated away, or lost to a full disk)",
                     chunk.task, counted(chunk.dropped, "byte", "bytes"));
}

void say_outcome(const GroupStatus& group, bool quiet, bool is_kept, std::string_view fed_task) {
  const auto say_notes = [&] {
    for (const std::string& note : group.notes) {
      if (!quiet) say(note);
    }
  };
  if (!group.cause) return say_notes();
  const CauseKind kind = group.cause->kind;
  if (quiet && kind != CauseKind::spawn && kind != CauseKind::lost && kind != CauseKind::cleanup) {
    return;
  }
  say(fmt::format("{} {}: {}", group_label(group),
                  group.state == GroupState::failed ? "failed" : "was interrupted",
                  cause_line(*group.cause)));
  if (!quiet && (fed_task.empty() || fed_task != group.cause->task)) {
    for (const std::string& sentence : debugger_hint(*group.cause)) say("  " + sentence);
  }
  // A single task's own output already explains its failure, unless it hung, has ranks in it, or
  // another node failed.
  if (quiet || group.state != GroupState::failed ||
      (group.counts.total <= 1 && group.stored_stacks == 0 && group.cause->host.empty() &&
       !is_inside_task(*group.cause)))
    return say_notes();
  const std::vector<std::string>& evidence = group.cause->evidence;
  // What happened on another node is in no output that this one has shown.
  const bool says_all = !is_kept || !group.cause->host.empty();
  for (std::size_t i = 0; i < evidence.size() && (i < kEvidenceInSummary || says_all); ++i)
    say("  " + evidence[i]);
  say_notes();
  if (group.counts.total > 1) {
    say(counted(group.counts.total, "task", "tasks") + ": " + counts_line(group.counts));
  }
  if (is_kept) say(fmt::format("for more: tether why {}", group.id));
}

}  // namespace tether::cli

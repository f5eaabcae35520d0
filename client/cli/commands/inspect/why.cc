#include <fmt/format.h>
#include <algorithm>

#include "client/cli/commands/commands.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "client/cli/output/last_lines.h"
#include "client/cli/output/log_report.h"
#include "client/cli/output/stack_text.h"
#include "client/cli/output/table.h"
#include "client/cli/output/timeline.h"
#include "common/text.h"

namespace tether::cli {
namespace {

constexpr std::size_t kMostMoments = 8;
constexpr std::size_t kLongestLine = 200;
constexpr std::size_t kMostRowsPerLabel = 3;
// Of a larger batch, only some of the tasks that went wrong are fetched, and some of the events.
constexpr unsigned kLargestWholeBatch = 1000;
constexpr unsigned kNotableTasks = 50;
constexpr unsigned kNotableEnds = 100;

bool is_large_batch(const GroupStatus& group) {
  return group.batch && group.counts.total > kLargestWholeBatch;
}

// With the first of the tasks that went wrong, and the first of those that were retried.
GroupStatus notable_part(const Group& group, const GroupStatus& summary) {
  // Those that are running or were interrupted may come before all that have failed.
  const std::size_t limit = kNotableTasks + summary.counts.running + summary.counts.interrupted;
  GroupStatus status = group.notable_status(limit);
  if (status.tasks.size() < limit) return status;
  const unsigned last = status.tasks.back().index;
  const bool has_all_failed = std::ranges::none_of(
      status.tasks, [](const TaskStatus& task) { return task.state == TaskState::succeeded; });
  if (has_all_failed || status.counts.failed == 0) return status;
  for (TaskStatus& task : group.troubled_tasks(limit)) {
    if (task.index > last) status.tasks.push_back(std::move(task));
  }
  return status;
}

bool lists_culprit(const GroupStatus& group) {
  return group.cause && std::ranges::count(group.tasks, group.cause->task, &TaskStatus::name) > 0;
}

// Whether more tasks may have gone wrong than it has.
bool is_cut_short(const GroupStatus& group) {
  return is_large_batch(group) && group.tasks.size() >= kNotableTasks;
}

std::string headline(const GroupStatus& group) {
  return fmt::format("{}{}\n", outcome_line(group),
                     group.attempt > 1 ? fmt::format(", in attempt {}", group.attempt) : "");
}

// Adds the first few of `rows` under one label, and says how many more there are.
void add_rows(Table& table, const std::string& label, const std::vector<std::string>& rows,
              std::size_t unlisted = 0, bool is_count_exact = true) {
  const std::size_t shown = std::min(rows.size(), kMostRowsPerLabel);
  for (std::size_t i = 0; i < shown; ++i) {
    table.add({"", i == 0 ? label : "", common::shorten(rows[i], kLongestLine)});
  }
  if (const std::size_t more = rows.size() - shown + unlisted; more > 0) {
    table.add({"", shown == 0 ? label : "",
               fmt::format("… {}{} more", is_count_exact ? "" : "at least ", more)});
  }
}

void add_other_tasks(Table& table, const GroupStatus& group) {
  std::vector<std::string> victims;
  std::vector<std::string> failures;
  std::vector<std::string> retries;
  std::string victims_error;
  for (const TaskStatus& task : group.tasks) {
    for (const Attempt& attempt : task.earlier_attempts) {
      if (attempt.cause)
        retries.push_back(
            fmt::format("{}, attempt {}: {}", task.name, attempt.attempt, attempt.cause->message));
    }
    if (group.cause && task.name == group.cause->task) continue;
    if (task.victim) {
      victims.push_back(task.name);
      if (victims_error.empty()) victims_error = task.last_error;
    } else if (task.failure) {
      failures.push_back(fmt::format("{}{}: {}", task.name,
                                     task.item ? " (" + common::shorten(*task.item, 80) + ")" : "",
                                     task.failure->message));
    }
  }
  if (!victims.empty()) table.add({"", "victims", name_list(victims, 8)});
  if (!victims_error.empty()) table.add({"", "", common::shorten(victims_error, kLongestLine)});
  const bool lacks_culprit = group.cause && !group.cause->task.empty() && !lists_culprit(group);
  const auto listed =
      (lacks_culprit ? 1 : 0) + std::ranges::count_if(group.tasks, [](const TaskStatus& task) {
        return task.state == TaskState::failed || task.state == TaskState::lost;
      });
  const std::size_t unlisted =
      is_cut_short(group) ? std::max<std::int64_t>(group.counts.failed - listed, 0) : 0;
  add_rows(table, group.cause ? "also failed" : "failed", failures, unlisted);
  add_rows(table, "retried", retries, 0, !is_cut_short(group));
}

std::string cause_table(const GroupStatus& group) {
  Table table;
  if (group.cause) {
    const std::string kind{to_string(group.cause->kind)};
    table.add({"", "cause", cause_line(*group.cause)});
    const auto blamed = std::ranges::find(group.tasks, group.cause->task, &TaskStatus::name);
    if (blamed != group.tasks.end() && blamed->item) table.add({"", "item", *blamed->item});
    table.add({"", "kind",
               has_ended(group.state) ? kind : kind + " (provisional until the group has ended)"});
    for (const std::string& sentence : group.cause->evidence) {
      table.add({"", &sentence == group.cause->evidence.data() ? "evidence" : "", sentence});
    }
    add_rows(table, "hint", debugger_hint(*group.cause));
    if (!group.first_failure.empty() && group.first_failure != group.cause->task)
      table.add({"", "failed first", group.first_failure});
  } else {
    table.add({"", "cause", has_ended(group.state) ? "none" : "none so far"});
  }
  for (const std::string& note : group.notes) table.add({"", "note", note});
  if (!group.waiting_for.empty()) table.add({"", "waits for", group.waiting_for});
  add_stuck_rows(table, group);
  add_node_rows(table, group);
  add_other_tasks(table, group);

  std::vector<std::string> rows;
  for (auto attempt = group.earlier_attempts.rbegin(); attempt != group.earlier_attempts.rend();
       ++attempt) {
    rows.push_back(
        fmt::format("attempt {}: {}", attempt->attempt,
                    attempt->cause ? cause_line(*attempt->cause) : "restarted on request"));
  }
  add_rows(table, "earlier", rows);
  rows.clear();
  for (const ResourceStatus& resource : group.resources) {
    if (!resource.error.empty()) rows.push_back(resource.name + ": " + resource.error);
  }
  add_rows(table, "clean-ups", rows);
  if (group.counts.total > 0) table.add({"", "tasks", counts_line(group.counts)});
  return table.render();
}

std::string indented(const std::vector<std::string>& lines) {
  std::string text;
  for (std::string line : lines) {
    std::ranges::replace(line, '\t', ' ');
    text += "  " + common::printable(common::shorten(line, kLongestLine)) + "\n";
  }
  return text;
}

std::string section(const std::string& title, const std::string& body) {
  return body.empty() ? "" : fmt::format("\n{}\n{}", common::printable(title), body);
}

std::string last_lines_section(const Group& group, const GroupStatus& status,
                               const std::vector<Event>& events) {
  try {
    const LastLines last = last_lines_of(group, *status.cause, events);
    return section("Last lines of " + last.whose, indented(last.lines));
  } catch (const Error& error) {
    // The culprit's node may have ended the group since it gave its status, or it may be no task.
    if (status.nodes.empty() && lists_culprit(status)) throw;
    return section("Last lines of " + status.cause->task, indented({error.what()}));
  }
}

std::string page(const Group& group, const GroupStatus& status, const std::vector<Stacks>& stacks) {
  std::vector<Event> events;
  const bool is_large = is_large_batch(status);
  group.read_events({.notable_ends = is_large ? kNotableEnds : 0}, [&](const EventBatch& batch) {
    events.insert(events.end(), batch.events.begin(), batch.events.end());
  });
  std::string text = headline(status) + cause_table(status);
  // A member from outside may be the cause, and has no log.
  if (lists_culprit(status) ||
      (is_cut_short(status) && status.cause && !status.cause->task.empty())) {
    text += last_lines_section(group, status, is_large ? std::vector<Event>{} : events);
  }
  if (!stacks.empty()) {
    text += section(fmt::format("Stacks at {} (in full: tether stacks {} --stored)",
                                local_time(stacks.back().time), status.id),
                    stacks_in_brief(stacks.back()));
  }
  const Time start = status.created_at.value_or(Time{});
  return text + section("Timeline, from " + local_time(start),
                        timeline(events, start, is_large && events.size() == 2 * kNotableEnds));
}

std::string timeline_of(const LogReport& report) {
  Table table;
  for (std::size_t i = 0; i < std::min(report.timeline.size(), kMostMoments); ++i) {
    const LogReport::Moment& moment = report.timeline[i];
    table.add({"", moment.where, moment.task.empty() ? "job" : moment.task,
               common::shorten(moment.what, 90)});
  }
  if (report.timeline.size() > kMostMoments)
    table.add({"", "…", "", fmt::format("{} more", report.timeline.size() - kMostMoments)});
  return table.render(stdout_width());
}

std::string page(const LogReport& report) {
  const std::optional<Cause>& cause = report.status.cause;
  const std::size_t ranks = report.status.tasks.size();
  std::string text =
      fmt::format("{}: {}, in {}{}\n",
                  report.files.size() == 1 ? common::printable(report.files[0])
                                           : counted(report.files.size(), "file", "files"),
                  !cause                                ? "no error found"
                  : cause->kind == CauseKind::interrupt ? "interrupted"
                                                        : "failed",
                  counted(report.line_count, "line", "lines"),
                  ranks > 0 ? " that show " + counted(ranks, "rank", "ranks") : "");
  if (cause) text += cause_table(report.status);
  text += section(report.are_last_lines_own ? "Last lines of " + cause->task
                  : cause                   ? "Last lines before the failure"
                                            : "Last lines",
                  indented(report.last_lines));
  return text + section("Timeline", timeline_of(report)) +
         section("The logs do not tell", indented(report.unknowns));
}

int why(Invocation& invocation) {
  if (invocation.has("logs")) {
    const LogReport report = report_on_logs(invocation.operands);
    print(invocation.json() ? why_json(report) : page(report));
    return 0;
  }
  if (invocation.operands.size() > 1) {
    throw UsageError(common::in_quotes(invocation.operands[1]) +
                     " is one argument too many for why; to read files, add --logs");
  }
  const Group group = invocation.whole_group();
  const auto stacks = [&](const GroupStatus& status) {
    return status.stored_stacks > 0 ? group.stored_stacks() : std::vector<Stacks>{};
  };
  if (invocation.json()) {
    GroupJson json;
    std::optional<std::vector<Stacks>> stored;
    group.status_in_pages([&](const GroupStatus& status) {
      if (!stored) stored = stacks(status);
      print(json.add(status));
    });
    print(json.finish(*stored));
    return 0;
  }
  const GroupStatus summary = group.summary();
  const GroupStatus status =
      is_large_batch(summary) ? notable_part(group, summary) : group.status();
  print(page(group, status, stacks(status)));
  return 0;
}

}  // namespace

Command why_command() {
  return {
      .name = "why",
      .summary = "Explain why a group failed, stalled or was interrupted",
      .details =
          "Shows the cause and its evidence, the victims, the culprit's last lines, the stacks "
          "taken at a stall or timeout, and a timeline. With --logs, it reads the output of a job "
          "that tether never ran, and needs no daemon.",
      .operands = {"GROUP | --logs FILE...", 1, Operands::kMany},
      .options = {{"logs", 0, "", "Read files, folders with a file for each rank, or - for stdin"},
                  this_node_option()},
      .examples = {{"tether why train", "Find the rank that started it"},
                   {"tether why 7 --json | jq -r .cause.task", "Get only its name"},
                   {"tether why --logs slurm-4242.out", "Explain last night's failure"}},
      .run = why};
}

}  // namespace tether::cli

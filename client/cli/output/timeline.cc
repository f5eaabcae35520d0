#include "client/cli/output/timeline.h"

#include <fmt/format.h>

#include <algorithm>

#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/table.h"
#include "common/text.h"

namespace tether::cli {
namespace {

constexpr std::size_t kMostRows = 12;

struct Row {
  Time time;
  std::vector<std::string> tasks;
  std::string what;
  bool is_request = false;
};

bool is_restart_request(const Event& event) {
  return (event.type.ends_with("_stopping") || event.type.ends_with("_restarting")) &&
         event.message.ends_with("on request");
}

// Whether another event says the same.
bool is_redundant(const Event& event) {
  if (is_restart_request(event)) return false;
  return event.type == "group_submitted" || event.type == "task_stopping" ||
         (event.type == "task_ended" && event.state == "failed");
}

bool is_routine(const Event& event) {
  return event.type == "task_started" || event.type == "task_ready" || event.type == "task_added" ||
         event.type == "member_joined" || event.type == "member_left" ||
         (event.type == "task_ended" && event.state == "succeeded");
}

std::string what_happened(const Event& event) {
  std::string what = event.type.ends_with("_ended") ? event.state : event.type;
  if (what.starts_with("group_") || what.starts_with("task_")) what.erase(0, what.find('_') + 1);
  std::ranges::replace(what, '_', ' ');
  // The message of a routine event has a pid, which would keep tasks from sharing a row. That of
  // the group's end is the cause, which `why` shows above.
  const bool shows_message =
      !event.message.empty() && !is_routine(event) && event.type != "group_ended";
  return shows_message ? what + ": " + common::shorten(event.message, 90) : what;
}

std::string offset(Duration since_start) {
  return fmt::format("{:+.3f}s", std::chrono::duration<double>{since_start}.count());
}

// Keeps the first rows and the last. Of those between, it keeps the latest restart that a user
// asked for, and what came right after, since that may be what set the failure off.
std::vector<Row> abridged(std::vector<Row> rows) {
  if (rows.size() <= kMostRows) return rows;
  std::size_t head_end = kMostRows / 2;
  std::size_t tail_begin = rows.size() - (kMostRows - head_end - 1);
  std::size_t request = rows.size();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i].is_request) request = i;
  }
  if (request >= head_end && request < tail_begin) {
    head_end = 3;
    tail_begin = rows.size() - 4;
  } else {
    request = rows.size();
  }
  std::vector<Row> kept;
  std::size_t left_out = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (i >= head_end && i < tail_begin && (i < request || i >= request + 3)) {
      ++left_out;
      continue;
    }
    if (left_out > 0) {
      kept.push_back({.time = rows[i - left_out].time,
                      .tasks = {"…"},
                      .what = fmt::format("{} more; see `tether events`", left_out)});
    }
    left_out = 0;
    kept.push_back(std::move(rows[i]));
  }
  return kept;
}

}  // namespace

std::string timeline(const std::vector<Event>& events, Time start, bool has_gap) {
  std::vector<Row> rows;
  const auto add = [&](const Event& event) {
    std::string what = what_happened(event);
    const bool joins = !rows.empty() && !event.task.empty() && !rows.back().tasks.empty() &&
                       rows.back().what == what && rows.back().tasks.back() != event.task;
    if (!joins) rows.push_back({event.time, {}, std::move(what), is_restart_request(event)});
    if (!event.task.empty()) rows.back().tasks.push_back(event.task);
  };
  for (const bool with_routine : {true, false}) {
    rows.clear();
    for (const Event& event : events) {
      if (!is_redundant(event) && (with_routine || !is_routine(event))) add(event);
    }
    if (rows.size() <= kMostRows) break;
  }
  Table table;
  for (const Row& row : abridged(std::move(rows))) {
    table.add({"", offset(row.time - start), row.tasks.empty() ? "group" : name_list(row.tasks, 3),
               row.what});
  }
  if (has_gap) table.add({"", "…", "", "these counts leave out some events; see `tether events`"});
  return table.render(stdout_width());
}

}  // namespace tether::cli

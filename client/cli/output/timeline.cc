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
  bool is_routine = false;
};

// Whether another event says the same.
bool is_redundant(const Event& event) {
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
  // the
  // group's end is the cause, which `why` shows above.
  const bool shows_message =
      !event.message.empty() && !is_routine(event) && event.type != "group_ended";
  return shows_message ? what + ": " + common::shorten(event.message, 90) : what;
}

std::string offset(Duration since_start) {
  return fmt::format("{:+.3f}s", std::chrono::duration<double>{since_start}.count());
}

}  // namespace

std::string timeline(const std::vector<Event>& events, Time start) {
  std::vector<Row> rows;
  const auto add = [&](const Event& event) {
    std::string what = what_happened(event);
    const bool joins = !rows.empty() && !event.task.empty() && !rows.back().tasks.empty() &&
                       rows.back().what == what && rows.back().tasks.back() != event.task;
    if (!joins) rows.push_back({event.time, {}, std::move(what), is_routine(event)});
    if (!event.task.empty()) rows.back().tasks.push_back(event.task);
  };
  for (const bool with_routine : {true, false}) {
    rows.clear();
    for (const Event& event : events) {
      if (!is_redundant(event) && (with_routine || !is_routine(event))) add(event);
    }
    if (rows.size() <= kMostRows) break;
  }
  if (rows.size() > kMostRows) {
    const std::size_t left_out = rows.size() - kMostRows + 1;
    const auto gap =
        rows.erase(rows.begin() + kMostRows / 2, rows.begin() + kMostRows / 2 + left_out - 1);
    *gap = {.time = gap->time,
            .tasks = {"…"},
            .what = fmt::format("{} more; see `tether events`", left_out)};
  }
  Table table;
  for (const Row& row : rows) {
    table.add({"", offset(row.time - start), row.tasks.empty() ? "group" : name_list(row.tasks, 3),
               row.what});
  }
  return table.render(stdout_width());
}

}  // namespace tether::cli

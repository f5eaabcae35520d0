#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/sharing/known_queue.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/json.h"
#include "client/cli/output/table.h"
#include "common/shell.h"
#include "common/signals.h"
#include "common/text.h"
#include "common/units.h"

namespace tether::cli {
namespace {

constexpr std::size_t kRecentGroups = 20;

std::vector<GroupStatus> live_and_recent(const Client& client, const std::string& queue) {
  // A group that ends between the two calls is in both lists, and its later state is kept.
  const std::vector<GroupStatus> live = client.list({.filter = GroupFilter::live, .queue = queue});
  std::vector<GroupStatus> groups =
      client.list({.filter = GroupFilter::ended, .limit = kRecentGroups, .queue = queue});
  groups.insert(groups.end(), live.begin(), live.end());
  const auto newer = [](const GroupStatus& a, const GroupStatus& b) { return a.id > b.id; };
  const auto same = [](const GroupStatus& a, const GroupStatus& b) { return a.id == b.id; };
  std::stable_sort(groups.begin(), groups.end(), newer);
  groups.erase(std::unique(groups.begin(), groups.end(), same), groups.end());
  return groups;
}

std::string run_time(std::optional<Time> start, std::optional<Time> end) {
  if (!start) return "-";
  return common::format_duration(end.value_or(std::chrono::system_clock::now()) - *start);
}

std::string number_or_dash(std::optional<int> number) {
  return number ? std::to_string(*number) : "-";
}

std::string age(std::optional<Time> time) {
  if (!time) return "-";
  const auto seconds =
      std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now() - *time);
  return common::format_duration(seconds);
}

std::string joined(const std::vector<std::string>& devices) {
  return fmt::to_string(fmt::join(devices, ","));
}

// "1 failed task", for a group that runs on in spite of it. Else empty.
std::string failed_so_far(const GroupStatus& group) {
  const bool runs_on = group.state == GroupState::running || group.state == GroupState::paused;
  if (!runs_on || group.counts.failed == 0) return "";
  return counted(group.counts.failed, "failed task", "failed tasks");
}

std::string group_note(const GroupStatus& group) {
  if (group.stuck) return fmt::format("(stuck for {}) ", age(group.stuck->since));
  if (const std::string failed = failed_so_far(group); !failed.empty()) return "(" + failed + ") ";
  if (!group.waiting_for.empty()) return fmt::format("({}) ", waiting_line(group));
  return group.gpus.empty() ? "" : fmt::format("(GPU {}) ", joined(group.gpus));
}

std::string groups_table(const std::vector<GroupStatus>& groups) {
  Table table;
  const bool has_queues =
      std::ranges::any_of(groups, [](const GroupStatus& group) { return !group.queue.empty(); });
  const auto add = [&](std::vector<std::string> row, const std::string& queue) {
    if (has_queues) row.insert(row.end() - 1, queue.empty() ? "-" : queue);
    table.add(row);
  };
  add({"ID", "NAME", "STATE", "EXIT", "TASKS", "AGE", "TIME", "COMMAND"}, "QUEUE");
  for (const GroupStatus& group : groups) {
    add({std::to_string(group.id), group.name.empty() ? "-" : group.name,
         std::string{to_string(group.state)}, number_or_dash(group.exit_code),
         std::to_string(group.counts.total), age(group.created_at),
         run_time(group.started_at, group.ended_at),
         group_note(group) + common::command_line(group.command)},
        group.queue);
  }
  return table.render(stdout_width());
}

// This table is not cut to the terminal's width, since the end of a cause may be what matters.
std::string group_details(const GroupStatus& group) {
  Table table;
  table.add({"", "command", common::command_line(group.command)});
  for (const SourceFile& file : group.files) {
    if (!file.env_file) table.add({"", "file", file.path});
  }
  for (const auto& [name, port] : group.ports)
    table.add({"", "port", fmt::format("{}={}", name, port)});
  if (group.parent) table.add({"", "run from", fmt::format("group {}", *group.parent)});
  if (!group.queue.empty()) table.add({"", "queue", group.queue});
  if (!group.waiting_for.empty()) table.add({"", "waits for", group.waiting_for});
  if (group.start_at) table.add({"", "starts at", future_time(*group.start_at)});
  if (!group.gpus.empty()) table.add({"", "GPUs", joined(group.gpus)});
  for (const Attempt& attempt : group.earlier_attempts) {
    table.add({"", fmt::format("attempt {}", attempt.attempt),
               attempt.cause ? cause_line(*attempt.cause) : "restarted on request"});
  }
  if (group.started_at) {
    table.add(
        {"", "started",
         fmt::format("{}, {} for {}", local_time(*group.started_at), group.ended_at ? "ran" : "up",
                     run_time(group.started_at, group.ended_at))});
  }
  if (group.cause) {
    table.add({"", "cause", cause_line(*group.cause)});
    for (const std::string& evidence : group.cause->evidence) table.add({"", "", evidence});
  }
  add_stuck_rows(table, group);
  add_node_rows(table, group);
  for (const std::string& note : group.notes) table.add({"", "note", note});
  table.add({"", "tasks", counts_line(group.counts)});
  for (const MemberStatus& member : group.members) {
    table.add({"", "member",
               fmt::format("{} (pid {}, {})", member.name, member.pid,
                           member.task.empty() ? "from outside" : "in " + member.task)});
  }
  if (group.resource_peak > 1) {
    table.add({"", "resources", fmt::format("at most {} at once", group.resource_peak)});
  }
  if (group.stragglers > 0) {
    table.add({"", "ended", counted(group.stragglers, "leftover", "leftovers")});
  }
  if (group.dropped_bytes > 0) {
    table.add({"", "dropped",
               common::format_size(group.dropped_bytes) + " of output: the disk was full"});
  }
  const std::string failed = failed_so_far(group);
  return fmt::format("{}{}\n{}", outcome_line(group), failed.empty() ? "" : ", with " + failed,
                     table.render());
}

std::string task_note(const TaskStatus& task) {
  std::string note = task.failure ? task.failure->message : "";
  const auto add = [&](const std::string& part) { note += (note.empty() ? "" : "; ") + part; };
  if (task.victim) add("a victim");
  if (!task.waiting_for.empty()) add("waits for " + task.waiting_for);
  if (task.state == TaskState::running && task.pid && !task.ready) add("not ready yet");
  if (task.attempt > 1) add(fmt::format("attempt {}", task.attempt));
  if (!task.gpus.empty()) add("GPU " + joined(task.gpus));
  if (task.status) add(*task.status);
  if (task.item) add(common::in_quotes(*task.item));
  if (task.stragglers > 0) add(counted(task.stragglers, "leftover", "leftovers") + " ended");
  if (task.dropped_bytes > 0) add(common::format_size(task.dropped_bytes) + " dropped");
  return note;
}

std::string cpu_time(std::optional<double> seconds) {
  if (!seconds) return "-";
  return common::format_duration(
      std::chrono::round<Duration>(std::chrono::duration<double>{*seconds}));
}

std::string tasks_table(const std::vector<TaskStatus>& tasks) {
  Table table;
  const auto add = [&](std::vector<std::string> row, const std::string& node) {
    if (!tasks.empty() && !tasks[0].host.empty()) row.insert(row.begin() + 1, node);
    table.add(row);
  };
  add({"TASK", "STATE", "PID", "EXIT", "TIME", "SILENT", "CPU", "MEMORY", "NOTE"}, "NODE");
  for (const TaskStatus& task : tasks) {
    const bool end_unknown = task.state == TaskState::lost && !task.ended_at;
    add({task.name, std::string{to_string(task.state)}, number_or_dash(task.pid),
         task.signal ? common::signal_name(*task.signal) : number_or_dash(task.exit_code),
         end_unknown ? "-" : run_time(task.started_at, task.ended_at),
         task.silent_for
             ? common::format_duration(std::chrono::floor<std::chrono::seconds>(*task.silent_for))
             : "-",
         cpu_time(task.cpu_seconds),
         task.peak_rss_bytes ? common::format_size(*task.peak_rss_bytes) : "-", task_note(task)},
        task.host);
  }
  return table.render(stdout_width());
}

std::string resources_table(const std::vector<ResourceStatus>& resources) {
  Table table;
  table.add({"RESOURCE", "ID", "KIND", "STATE", "ERROR"});
  for (const ResourceStatus& resource : resources) {
    table.add({resource.name, std::to_string(resource.id), std::string{to_string(resource.kind)},
               std::string{to_string(resource.state)}, resource.error});
  }
  return table.render(stdout_width());
}

std::string group_page(const GroupStatus& group) {
  const std::string page = group_details(group) + "\n" + tasks_table(group.tasks);
  return group.resources.empty() ? page : page + "\n" + resources_table(group.resources);
}

int status(Invocation& invocation) {
  const std::string queue = invocation.text("queue").value_or("");
  if (!queue.empty() && !invocation.operands.empty()) {
    throw UsageError("status takes a group or --queue, not both");
  }
  const Client& client = invocation.client();
  if (invocation.operands.empty()) {
    const std::vector<GroupStatus> groups =
        invocation.has("all") ? client.list({.queue = queue}) : live_and_recent(client, queue);
    // The groups of a queue that has been removed are still in the history.
    if (groups.empty() && !queue.empty()) known_queue(client, queue);
    print(invocation.json() ? groups_json(groups) : groups_table(groups));
  } else if (invocation.json()) {
    GroupJson json;
    invocation.whole_group().status_in_pages(
        [&](const GroupStatus& page) { print(json.add(page)); });
    print(json.finish());
  } else {
    print(group_page(invocation.whole_group().status()));
  }
  return 0;
}

}  // namespace

Command status_command() {
  return {.name = "status",
          .summary = "Show the live and recent groups, or one group's tasks",
          .operands = {"[GROUP]", 0, 1},
          .options = {{"all", 'a', "",
                       fmt::format("List all ended groups, not just the latest {}", kRecentGroups)},
                      {"queue", 0, "NAME", "List only the groups of this queue"},
                      this_node_option()},
          .examples = {{"tether status", "See what runs"},
                       {"tether status --queue night", "See how far a queue has got"},
                       {"tether status train --json | jq .cause", "See why a group ended"}},
          .run = status};
}

}  // namespace tether::cli

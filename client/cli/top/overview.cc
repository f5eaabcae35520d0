#include "client/cli/top/overview.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "client/cli/output/describe.h"
#include "client/cli/output/table.h"
#include "common/shell.h"
#include "common/units.h"
#include "tether/error.h"

namespace tether::cli {
namespace {

// These bound what a refresh costs the daemon.
constexpr std::size_t kMostGroupsShown = 1000;
constexpr std::size_t kMostGroupsOpened = 50;
constexpr std::size_t kMostTasksShown = 100;
constexpr std::size_t kEndedGroupsShown = 5;

std::string percent(std::optional<double> share) {
  return share ? fmt::format("{}%", std::lround(*share * 100)) : "-";
}

std::string size_or_dash(std::optional<std::uint64_t> bytes) {
  return bytes ? common::format_size(*bytes) : "-";
}

std::string whole_seconds(std::optional<Duration> duration) {
  if (!duration) return "-";
  return common::format_duration(std::chrono::floor<std::chrono::seconds>(*duration));
}

std::string group_summary(const GroupStatus& group) {
  if (group.restricted) return fmt::format("({}'s)", group.user.empty() ? "root" : group.user);
  if (group.cause) return cause_line(*group.cause);
  if (group.stuck) return "STUCK: " + group.stuck->summary;
  if (!group.waiting_for.empty()) return waiting_line(group);
  return group.batch ? counts_line(group.counts) : common::command_line(group.command);
}

}  // namespace

void Overview::refresh(const Client& client) {
  std::vector<GroupStatus> groups =
      client.list({.filter = GroupFilter::live, .limit = kMostGroupsShown});
  std::stable_partition(groups.begin(), groups.end(),
                        [](const GroupStatus& group) { return group.state != GroupState::queued; });
  std::size_t opened = 0;
  for (GroupStatus& group : groups) {
    if (group.restricted || group.state == GroupState::queued) continue;
    if (++opened > kMostGroupsOpened) break;
    try {
      group = client.group(group.id).live_status(kMostTasksShown);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::not_found) throw;
    }
  }
  for (GroupStatus& ended :
       client.list({.filter = GroupFilter::ended, .limit = kEndedGroupsShown})) {
    if (std::ranges::count(groups, ended.id, &GroupStatus::id) == 0)
      groups.push_back(std::move(ended));
  }
  groups_ = std::move(groups);
  targets_.clear();
  cells_.clear();
  const Readings earlier = std::exchange(readings_, {});
  for (const GroupStatus& group : groups_) add_rows(group, earlier);
}

void Overview::add_rows(const GroupStatus& group, const Readings& earlier) {
  const std::string id = std::to_string(group.id);
  const std::size_t group_row = cells_.size();
  targets_.push_back(id);
  cells_.emplace_back();

  std::optional<double> all_cpu;
  std::optional<std::uint64_t> all_memory;
  std::optional<Duration> least_silence;
  for (const TaskStatus& task : group.tasks) {
    targets_.push_back(id + "/" + task.name);
    std::optional<double> cpu;
    if (task.rss_bytes && task.cpu_seconds) {
      const Reading now{std::chrono::steady_clock::now(), *task.cpu_seconds};
      const auto key =
          readings_.emplace(std::pair{targets_.back(), task.attempt}, now).first->first;
      if (const auto before = earlier.find(key); before != earlier.end()) {
        cpu = std::max(0.0, now.cpu_seconds - before->second.cpu_seconds) /
              std::chrono::duration<double>{now.at - before->second.at}.count();
        all_cpu = all_cpu.value_or(0) + *cpu;
      }
      all_memory = all_memory.value_or(0) + *task.rss_bytes;
    }
    if (task.silent_for)
      least_silence = std::min(*task.silent_for, least_silence.value_or(Duration::max()));
    cells_.push_back({"  " + task.name, std::string{to_string(task.state)}, percent(cpu),
                      size_or_dash(task.rss_bytes), whole_seconds(task.silent_for),
                      task.failure ? task.failure->message : task.last_line});
  }
  if (group.tasks.size() == kMostTasksShown) {
    targets_.push_back(id);
    cells_.push_back({"  …", "", "", "", "",
                      "only these are shown and summed; in all, " + counts_line(group.counts)});
  }
  cells_[group_row] = {
      id + " " + group.name,    std::string{to_string(group.state)}, percent(all_cpu),
      size_or_dash(all_memory), whole_seconds(least_silence),        group_summary(group)};
}

std::string Overview::headline() const {
  std::map<GroupState, unsigned> counts;
  for (const GroupStatus& group : groups_) {
    if (!has_ended(group.state)) ++counts[group.state];
  }
  std::string line;
  for (const auto& [state, count] : counts) {
    line += fmt::format("{}{} {}", line.empty() ? "" : ", ", count, to_string(state));
  }
  return line.empty() ? "no live group" : line;
}

std::string Overview::table(std::optional<std::size_t> width) const {
  Table table;
  table.add({"GROUP/TASK", "STATE", "CPU", "MEMORY", "SILENT", "LAST LINE"});
  for (const std::vector<std::string>& row : cells_) table.add(row);
  return table.render(width);
}

}  // namespace tether::cli

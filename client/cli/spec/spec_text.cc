#include "client/cli/spec/spec_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <list>

#include "client/cli/output/table.h"
#include "client/files/options.h"
#include "common/shell.h"
#include "common/text.h"
#include "common/units.h"
#include "tether/status.h"

namespace tether::cli {
namespace {

using files::Shown;
using files::SpecOption;

// The options of tasks, or else those of the group, in the order in which `check` shows them.
std::list<const SpecOption*> shown_options(bool for_tasks) {
  std::list<const SpecOption*> order;
  std::vector<const SpecOption*> moved;
  for (const SpecOption& option : files::spec_options()) {
    if (option.is_for_tasks() != for_tasks || !option.field.show) continue;
    option.shown_after.empty() ? order.push_back(&option) : moved.push_back(&option);
  }
  for (const SpecOption* option : moved) {
    const auto before = std::ranges::find(order, option->shown_after, &SpecOption::key);
    order.insert(std::ranges::next(before, 1, order.end()), option);
  }
  return order;
}

void add_option_lines(std::vector<Shown>& lines, const GroupSpec& group, const TaskSpec* task) {
  const TaskSpec none;
  for (const SpecOption* option : shown_options(task != nullptr)) {
    std::ranges::move(option->field.show(option->key, group, task != nullptr ? *task : none),
                      std::back_inserter(lines));
  }
}

// A heading, and under it the lines that have a text.
std::string spec_section(std::string_view kind, const std::string& name,
                         const std::vector<Shown>& lines) {
  Table table;
  for (const Shown& line : lines) {
    if (!line.text.empty()) table.add({"", line.key, line.text});
  }
  return fmt::format("{}{}{}\n{}", kind, name.empty() ? "" : " ", common::printable(name),
                     table.render());
}

}  // namespace

GroupSpec as_checked(files::GroupFile group) {
  for (TaskSpec& task : group.spec.tasks) {
    files::Variables from_files = group.from_env_files[task.name];
    for (const std::string& name : group.spec.free_ports) from_files.erase(name);
    task.env.merge(from_files);
  }
  return std::move(group.spec);
}

std::string spec_text(const GroupSpec& group) {
  std::vector<Shown> lines{{"cwd", group.surroundings ? group.surroundings->cwd : ""}};
  add_option_lines(lines, group, nullptr);
  std::vector<std::string> sections{spec_section("group", group.name, lines)};
  for (const TaskSpec& task : group.tasks) {
    lines.clear();
    add_option_lines(lines, group, &task);
    sections.push_back(spec_section(to_string(task.kind), task.name, lines));
  }
  for (const Cleanup& cleanup : group.cleanups) {
    lines = {{"path", cleanup.path},
             {"shm", cleanup.shm},
             {"command", common::command_line(cleanup.command)},
             {"timeout", cleanup.timeout ? common::format_duration(*cleanup.timeout) : ""}};
    sections.push_back(spec_section("cleanup", cleanup.name, lines));
  }
  return fmt::to_string(fmt::join(sections, "\n"));
}

}  // namespace tether::cli

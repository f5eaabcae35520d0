#include "daemon/core/group.h"

#include <algorithm>
#include <charconv>

#include "common/text.h"

namespace tether::core {
namespace {

std::optional<std::uint64_t> parse_number(std::string_view text) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

}  // namespace

std::string_view name_of(GroupState state) {
  switch (state) {
    case GroupState::queued:
      return "queued";
    case GroupState::running:
      return "running";
    case GroupState::paused:
      return "paused";
    case GroupState::stopping:
      return "stopping";
    case GroupState::succeeded:
      return "succeeded";
    case GroupState::failed:
      return "failed";
    case GroupState::interrupted:
      return "interrupted";
  }
  return "unknown";
}

std::optional<int> GroupRun::exit_code() const {
  if (!outcome) return std::nullopt;
  return cause ? exit_code_for(*cause) : 0;
}

std::vector<StoredStacks> GroupRun::finished_stacks() const {
  std::vector<StoredStacks> finished = stored_stacks;
  std::erase_if(finished, [&](const StoredStacks& taking) {
    return stacks.is_running() && taking.chore == stacks.attempt;
  });
  return finished;
}

std::string GroupRun::waiting_for() const {
  if (state != GroupState::queued) {
    return node != NodeId{} && !round.verdict && !outcome && counts.running == 0 ? "its other nodes"
                                                                                 : "";
  }
  if (!awaited.empty()) {
    std::string groups = awaited.size() > 1 ? "groups" : "group";
    for (const GroupId other : awaited) {
      groups += (other == awaited[0] ? " " : ", ") + std::to_string(number(other));
    }
    return groups;
  }
  if (queue_is_paused) return "queue " + common::in_quotes(queue) + ", which is paused";
  std::string slot = queue.empty() ? "" : "a slot in queue " + common::in_quotes(queue);
  if (wanted_gpus == 0) return slot;
  return (slot.empty() ? "" : slot + " and ") + std::to_string(wanted_gpus) +
         (wanted_gpus > 1 ? " GPUs" : " GPU");
}

TaskRange Group::add_tasks(TaskSpec task_spec) {
  const auto begin = static_cast<TaskIndex>(tasks.size());
  tasks.resize(tasks.size() + task_spec.count());
  first_tasks.push_back(begin);
  spec_by_name.emplace(task_spec.name, task_specs.size());
  if (!task_spec.request_id.empty()) spec_by_request[task_spec.request_id] = task_specs.size();
  if (task_spec.replicas > 0) {
    port_of.emplace(task_specs.size(), spec.free_ports.size() + port_of.size());
  }
  has_jobs = has_jobs || task_spec.kind == TaskKind::job;
  if (task_spec.is_service()) services += task_spec.count();
  stages.emplace_back();
  task_specs.push_back(std::move(task_spec));
  return tasks_of(task_specs.size() - 1);
}

std::size_t Group::spec_index(TaskIndex task) const {
  const auto after = std::upper_bound(first_tasks.begin(), first_tasks.end(), task);
  return static_cast<std::size_t>(after - first_tasks.begin()) - 1;
}

TaskRange Group::tasks_of(std::size_t spec_index) const {
  return {first_tasks[spec_index], first_tasks[spec_index] + task_specs[spec_index].count()};
}

std::string Group::task_name(TaskIndex task) const {
  const std::size_t index = spec_index(task);
  const TaskSpec& task_spec = task_specs[index];
  if (!task_spec.is_numbered()) return task_spec.name;
  return task_spec.name + "." + std::to_string(first_rank() + task - first_tasks[index]);
}

AttemptKey Group::attempt_of(TaskIndex task) const {
  return {id(), Role::task, task, tasks[task].attempt};
}

const std::string& Group::item_of(TaskIndex task) const {
  return spec_of(task).items.at(task - first_tasks[spec_index(task)]);
}

std::vector<std::string> Group::gpus_of(TaskIndex task) const {
  const std::optional<std::uint32_t> share = tasks[task].gpu_share;
  return share ? gpus_of(spec_of(task), *share, 1) : std::vector<std::string>{};
}

std::vector<std::string> Group::gpus_of(const TaskSpec& task_spec, std::uint32_t first_share,
                                        std::uint32_t shares) const {
  const auto first = run.gpus.begin() + task_spec.first_gpu + first_share * task_spec.gpus;
  return {first, first + shares * task_spec.gpus};
}

const TaskSpec* Group::added_by(const std::string& request_id) const {
  const auto found = spec_by_request.find(request_id);
  return found != spec_by_request.end() ? &task_specs[found->second] : nullptr;
}

std::optional<TaskRange> Group::find_tasks(std::string_view name) const {
  if (const auto whole = spec_by_name.find(name); whole != spec_by_name.end()) {
    return tasks_of(whole->second);
  }
  const std::size_t dot = name.rfind('.');
  const auto stem = spec_by_name.find(name.substr(0, dot));
  if (stem == spec_by_name.end()) return std::nullopt;
  std::optional<std::uint64_t> replica = parse_number(name.substr(dot + 1));
  if (replica) *replica -= first_rank();
  if (!replica || *replica >= task_specs[stem->second].count()) return std::nullopt;
  const TaskIndex task = first_tasks[stem->second] + static_cast<TaskIndex>(*replica);
  if (task_name(task) != name) return std::nullopt;
  return TaskRange{task, task + 1};
}

TaskRange Group::select(std::string_view name) const {
  if (name.empty()) return {0, static_cast<TaskIndex>(tasks.size())};
  if (const std::optional<TaskRange> found = find_tasks(name)) return *found;
  constexpr std::size_t kMostNamed = 6;
  std::string known;
  for (std::size_t i = 0; i < std::min(task_specs.size(), kMostNamed); ++i) {
    const TaskRange range = tasks_of(i);
    known += (i > 0 ? ", " : "") + task_name(range.begin);
    if (range.end - range.begin > 1) known += " to " + task_name(range.end - 1);
  }
  if (task_specs.size() > kMostNamed) known += " and more";
  throw Refusal{Refusal::Code::not_found, "group " + std::to_string(number(id())) +
                                              " has no task " + common::in_quotes(name) +
                                              "; it has " + known};
}

Group assemble(StoredGroup stored) {
  Group group{.spec = std::move(stored.spec), .run = std::move(stored.run)};
  for (TaskSpec& task_spec : stored.task_specs) group.add_tasks(std::move(task_spec));
  for (std::size_t stage = 0; stage < group.stages.size(); ++stage) group.link_stage(stage);
  for (auto& [index, task] : stored.tasks) group.tasks.at(index) = std::move(task);
  for (Resource& resource : stored.resources) group.resources[resource.id] = std::move(resource);
  for (Task& task : group.tasks) {
    // A stop skips all that is pending without writing a row for each.
    if (task.state == TaskState::pending && group.run.state >= GroupState::stopping) {
      task.state = TaskState::skipped;
    }
  }
  group.index_tasks();
  return group;
}

Refusal too_late(const Group& group, const std::string& action) {
  const GroupRun& run = group.run;
  return {Refusal::Code::wrong_state, "cannot " + action + " " + label(group) + ": it " +
                                          (has_ended(run.state) ? "has ended" : "is stopping") +
                                          (run.cause ? " (" + describe(*run.cause) + ")" : "")};
}

std::string label(const Group& group) { return "group " + std::to_string(number(group.id())); }

Target Target::parse(std::string_view text) {
  const std::size_t slash = text.find('/');
  const std::string_view group = text.substr(0, slash);
  const std::string_view task = slash == std::string_view::npos ? "" : text.substr(slash + 1);
  if (group.empty() || (slash != std::string_view::npos && task.empty())) {
    throw Refusal{Refusal::Code::invalid,
                  common::in_quotes(text) + " is no target; give GROUP or GROUP/TASK"};
  }
  if (const std::optional<std::uint64_t> id = parse_number(group)) {
    return {.id = GroupId{*id}, .task = std::string{task}};
  }
  return {.name = std::string{group}, .task = std::string{task}};
}

Target Target::parse_group(std::string_view text) {
  if (text.empty() || text.find('/') != std::string_view::npos) {
    throw Refusal{Refusal::Code::invalid,
                  common::in_quotes(text) + " is no group; give a group's id or name"};
  }
  return parse(text);
}

Refusal Target::not_found() const {
  return {Refusal::Code::not_found,
          "no group " + (id ? std::to_string(number(*id)) : "named " + common::in_quotes(name)) +
              "; `tether status --all` lists them"};
}

}  // namespace tether::core

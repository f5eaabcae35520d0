#include "daemon/core/model/group.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/parse_number.h"
#include "common/text.h"

namespace tether::core {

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
  return attempt.cause ? exit_code_for(*attempt.cause) : 0;
}

std::string GroupRun::waiting_for() const {
  if (state != GroupState::queued) {
    if (attempt.nodes->short_since && !attempt.nodes->verdict) return "another node to join";
    const std::optional<Verdict>& verdict = attempt.nodes->verdict;
    if (verdict && verdict->awaits_cleanups && !verdict->restarts && !outcome)
      return "the clean-ups of all nodes";
    const bool is_undecided = node->id != NodeId{} && !verdict && !outcome;
    return is_undecided && counts.running == 0 ? "its other nodes" : "";
  }
  if (!placement->awaited.empty()) {
    std::vector<std::uint64_t> ids;
    for (const GroupId other : placement->awaited) ids.push_back(number(other));
    return fmt::format("group{} {}", ids.size() > 1 ? "s" : "", fmt::join(ids, ", "));
  }
  const std::string queue = "queue " + common::in_quotes(placement->queue);
  if (placement->queue_is_paused) return queue + ", which is paused";
  std::vector<std::string> wanted;
  if (!placement->queue.empty()) wanted.push_back("a slot in " + queue);
  if (const std::uint32_t gpus = placement->wanted_gpus; gpus > 0) {
    wanted.push_back(fmt::format("{} GPU{}", gpus, gpus > 1 ? "s" : ""));
  }
  return fmt::to_string(fmt::join(wanted, " and "));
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
  schedule.has_jobs = schedule.has_jobs || task_spec.kind == TaskKind::job;
  if (task_spec.is_service()) schedule.services += task_spec.count();
  schedule.stages.emplace_back();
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
  return fmt::format("{}.{}", task_spec.name, first_rank() + task - first_tasks[index]);
}

std::optional<std::uint32_t> Group::rank_of(TaskIndex task) const {
  const std::size_t index = spec_index(task);
  if (task_specs[index].replicas == 0) return std::nullopt;
  return first_rank() + task - first_tasks[index];
}

AttemptKey Group::key_of(TaskIndex task) const {
  return {id(), Role::task, task, attempt(task).number};
}

const WatchedTask* Group::watched(TaskIndex task) const {
  const auto found = watch->tasks.find(task);
  return found != watch->tasks.end() ? &found->second : nullptr;
}

const std::string& Group::item_of(TaskIndex task) const {
  return spec_of(task).items.at(task - first_tasks[spec_index(task)]);
}

std::vector<std::string> Group::gpus_of(TaskIndex task) const {
  const std::optional<std::uint32_t> share = attempt(task).gpu_share;
  return share ? gpus_of(spec_of(task), *share, 1) : std::vector<std::string>{};
}

std::vector<std::string> Group::gpus_of(const TaskSpec& task_spec, std::uint32_t first_share,
                                        std::uint32_t shares) const {
  const auto first =
      run.placement->gpus.begin() + task_spec.first_gpu + first_share * task_spec.gpus;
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
  std::optional<std::uint64_t> replica = common::parse_number<std::uint64_t>(name.substr(dot + 1));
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
  throw Refusal{Refusal::Code::not_found, fmt::format("{} has no task {}; it has {}", label(*this),
                                                      common::in_quotes(name), known)};
}

Group assemble(StoredGroup stored) {
  Group group{.spec = std::move(stored.spec), .run = std::move(stored.run)};
  for (TaskSpec& task_spec : stored.task_specs) group.add_tasks(std::move(task_spec));
  for (std::size_t stage = 0; stage < group.task_specs.size(); ++stage) group.link_stage(stage);
  for (auto& [index, task] : stored.tasks) group.tasks.at(index) = std::move(task);
  GroupResources resources;
  for (Resource& resource : stored.resources) resources.all[resource.id] = std::move(resource);
  group.resources = Owned<Resources, GroupResources>{std::move(resources)};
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
  const std::optional<Cause>& cause = group.run.attempt.cause;
  return {Refusal::Code::wrong_state,
          fmt::format("cannot {} {}: it {}{}", action, label(group),
                      has_ended(group.run.state) ? "has ended" : "is stopping",
                      cause ? " (" + describe(*cause) + ")" : "")};
}

std::string label(const Group& group) { return fmt::format("group {}", number(group.id())); }

std::string detail_of(const ResourceSpec& resource) {
  std::string detail = resource.path;
  for (const std::string& word : resource.command) detail += (detail.empty() ? "" : " ") + word;
  return common::shorten(detail, 300);
}

}  // namespace tether::core

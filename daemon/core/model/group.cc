#include "daemon/core/model/group.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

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
  if (placement->start_at && placement->awaited.empty()) return "its start time";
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
  std::vector<TaskRange>& places = task_spec.in_group.places;
  const auto end = static_cast<TaskIndex>(tasks.size());
  if (places.empty()) places.push_back({end, end + task_spec.count()});
  tasks.resize(std::max(end, places.back().end));
  std::uint32_t replica = 0;
  for (const TaskRange place : places) {
    blocks.insert(std::ranges::upper_bound(blocks, place.begin, {}, &TaskBlock::first_task),
                  {place.begin, replica, task_specs.size()});
    replica += place.size();
  }
  first_tasks.push_back(places[0].begin);
  // A revision may have put it in the place of an earlier one of that name.
  spec_by_name[task_spec.name] = task_specs.size();
  if (!task_spec.request_id.empty()) spec_by_request[task_spec.request_id] = task_specs.size();
  if (task_spec.replicas > 0) {
    port_of.emplace(task_specs.size(), spec.free_ports.size() + port_of.size());
  }
  if (task_specs.empty()) {
    input.stored = task_spec.items.size();
    for (const std::string& item : task_spec.items) input.bytes += item.size();
  }
  count_stage(task_spec, task_specs.size());
  schedule.stages.emplace_back();
  return task_specs.emplace_back(std::move(task_spec)).in_group.places[0];
}

TaskRange Group::add_replicas(std::size_t spec_index) {
  TaskSpec& task_spec = task_specs[spec_index];
  const std::uint32_t present = tasks_of(spec_index).size();
  const auto end = static_cast<TaskIndex>(tasks.size());
  if (task_spec.wanted() <= present) return {};
  const TaskRange added{end, end + task_spec.wanted() - present};
  tasks.resize(added.end);
  if (task_spec.in_group.add_place(added)) blocks.push_back({added.begin, present, spec_index});
  return added;
}

TaskRange Group::add_items(const std::vector<std::string>& items) {
  for (const std::string& item : items) input.bytes += item.size();
  task_specs[0].items.insert(task_specs[0].items.end(), items.begin(), items.end());
  return add_replicas(0);
}

void Group::count_stage(const TaskSpec& task_spec, std::size_t spec_index) {
  if (task_spec.is_removed()) return;
  schedule.has_jobs = schedule.has_jobs || (task_spec.kind == TaskKind::job && !task_spec.is_extra);
  if (task_spec.is_watched()) watched_specs.insert(spec_index);
  if (task_spec.is_service()) schedule.services += task_spec.wanted();
  if (task_spec.wanted() == 0) schedule.has_empty_service = true;
}

const TaskBlock& Group::block_of(TaskIndex task) const {
  return *std::prev(std::ranges::upper_bound(blocks, task, {}, &TaskBlock::first_task));
}

std::uint32_t Group::replica_of(TaskIndex task) const {
  const TaskBlock& block = block_of(task);
  return block.first_replica + task - block.first_task;
}

TaskSet Group::tasks_of(std::size_t spec_index) const {
  return TaskSet{task_specs[spec_index].in_group.places};
}

std::vector<TaskIndex> Group::active_among(const TaskSet& some) const {
  std::vector<TaskIndex> found;
  for (const TaskRange range : some.ranges()) {
    found.insert(found.end(), active.lower_bound(range.begin), active.lower_bound(range.end));
  }
  return found;
}

std::string Group::task_name(TaskIndex task) const {
  const TaskSpec& task_spec = spec_of(task);
  if (!task_spec.is_numbered()) return task_spec.name;
  return fmt::format("{}.{}", task_spec.name, first_rank() + item_number(task));
}

std::optional<std::uint32_t> Group::rank_of(TaskIndex task) const {
  if (spec_of(task).replicas == 0) return std::nullopt;
  return first_rank() + replica_of(task);
}

AttemptKey Group::key_of(TaskIndex task) const {
  return {id(), Role::task, task, attempt(task).number};
}

const WatchedTask* Group::watched(TaskIndex task) const {
  const auto found = watch->tasks.find(task);
  return found != watch->tasks.end() ? &found->second : nullptr;
}

const std::string& Group::item_of(TaskIndex task) const {
  return spec_of(task).items.at(replica_of(task));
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

static std::optional<TaskSet> find_replica(const Group& group, std::string_view name) {
  const std::size_t dot = name.rfind('.');
  const auto stem = group.spec_by_name.find(name.substr(0, dot));
  if (stem == group.spec_by_name.end()) return std::nullopt;
  std::optional<std::uint64_t> replica = common::parse_number<std::uint64_t>(name.substr(dot + 1));
  if (!replica) return std::nullopt;
  *replica = group.task_specs[stem->second].place_of(*replica - group.first_rank());
  for (const TaskRange place : group.task_specs[stem->second].in_group.places) {
    if (*replica < place.size()) {
      const TaskIndex task = place.begin + static_cast<TaskIndex>(*replica);
      return group.task_name(task) == name ? std::optional{TaskSet::of(task)} : std::nullopt;
    }
    *replica -= place.size();
  }
  return std::nullopt;
}

std::optional<TaskSet> Group::find_tasks(std::string_view name) const {
  const auto whole = spec_by_name.find(name);
  if (whole == spec_by_name.end()) return find_replica(*this, name);
  if (!task_specs[whole->second].is_removed()) return tasks_of(whole->second);
  return find_replica(*this, name).value_or(tasks_of(whole->second));
}

TaskSet Group::select(std::string_view name) const {
  if (name.empty() && tasks.empty()) return {};
  if (name.empty()) return TaskSet{{TaskRange{0, static_cast<TaskIndex>(tasks.size())}}};
  if (std::optional<TaskSet> found = find_tasks(name)) return std::move(*found);
  constexpr std::size_t kMostNamed = 6;
  std::string known;
  std::size_t count = 0;
  for (std::size_t i = 0; i < task_specs.size(); ++i) {
    const TaskSpec& each = task_specs[i];
    if (each.is_removed() || ++count > kMostNamed) continue;
    known += (count > 1 ? ", " : "") + (each.wanted() > 0 ? task_name(first_tasks[i]) : each.name);
    if (each.wanted() < 2) continue;
    const std::uint32_t last = each.number_at(each.wanted() - 1);
    known += fmt::format(" to {}.{}{}", each.name, first_rank() + last,
                         last - each.number_at(0) >= each.wanted() ? ", with gaps" : "");
  }
  if (count > kMostNamed) known += " and more";
  throw Refusal{Refusal::Code::not_found, fmt::format("{} has no task {}; it has {}", label(*this),
                                                      common::in_quotes(name), known)};
}

Group assemble(StoredGroup stored) {
  Group group = assemble_for_reading(std::move(stored));
  group.index_tasks();
  return group;
}

Group assemble_for_reading(StoredGroup stored) {
  const TaskCounts counts = stored.run.counts;
  Group group{.spec = std::move(stored.spec), .run = std::move(stored.run)};
  group.run.port_names = group.spec.free_ports;
  TaskIndex next = 0;
  for (TaskSpec& task_spec : stored.task_specs) {
    // The first release stored no places. Its tasks followed those of the spec before them.
    std::vector<TaskRange>& places = task_spec.in_group.places;
    if (places.empty()) places.push_back({next, next + task_spec.count()});
    next = group.add_tasks(std::move(task_spec)).end;
  }
  for (std::size_t stage = 0; stage < group.task_specs.size(); ++stage) group.link_stage(stage);
  for (auto& [index, task] : stored.tasks) group.tasks[index] = std::move(task);
  GroupResources resources;
  for (Resource& resource : stored.resources) resources.all[resource.id] = std::move(resource);
  group.resources = Owned<Resources, GroupResources>{std::move(resources)};
  // A stop skips all that is pending without writing a row for each.
  const bool has_stopped = group.run.state >= GroupState::stopping;
  for (TaskIndex task = 0; has_stopped && task < group.tasks.size(); ++task) {
    if (std::as_const(group).tasks[task].state == TaskState::pending) group.tasks.skip(task);
  }
  group.run.counts = counts;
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

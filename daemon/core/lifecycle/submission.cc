// Accepting new groups, and new tasks and items for a group.

#include "daemon/core/lifecycle/submission.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "common/batch/item_command.h"
#include "common/text.h"
#include "daemon/core/lifecycle/membership.h"
#include "daemon/core/rules/added_task.h"
#include "daemon/core/rules/items.h"
#include "daemon/core/rules/validate.h"

namespace tether::core {
namespace {

constexpr int kDeepestNesting = 64;
// A node's evidence must fit into one value of etcd's.
constexpr std::uint32_t kMostRanksOfNode = 256;

std::vector<std::string> command_preview(const std::vector<std::string>& command) {
  std::vector<std::string> preview;
  std::size_t room = 1000;
  for (const std::string& argument : command) {
    const std::string_view text = common::item_text(argument);  // It may be an item.
    preview.push_back(common::shorten(text, room));
    if (text.size() >= room) break;
    room -= text.size() + 1;
  }
  return preview;
}

void check_room(const State& state, const GroupSpec& spec) {
  if (state.is_shutting_down) throw Refusal{Refusal::Code::wrong_state, "the daemon is stopping"};
  if (const Group* other = spec.name.empty() ? nullptr
                                             : state.groups.find(Target{
                                                   .name = spec.name, .account = spec.account.id});
      other != nullptr && !has_ended(other->run.state)) {
    throw Refusal{Refusal::Code::exists, "the name " + common::in_quotes(spec.name) +
                                             " is in use by " + label(*other) +
                                             ", which has not ended"};
  }
  if (state.live_groups >= state.context.settings().limits.live_groups) {
    throw Refusal{Refusal::Code::over_limit,
                  fmt::format("{} groups are live, which is the limit; wait for some to end, or "
                              "raise limits.live_groups in tetherd.toml",
                              state.live_groups)};
  }
}

// `text` comes from the client's environment. It may name a task that has ended, as in a shell that
// was detached, and the new group then has no parent.
std::optional<TaskRef> find_parent(const State& state, const std::string& text,
                                   std::uint32_t account) {
  if (text.empty()) return std::nullopt;
  Target target = Target::parse(text);
  target.account = account;
  const Group* group = state.groups.find(target);
  if (group != nullptr && group->run.account != account) return std::nullopt;
  const std::optional<TaskSet> tasks = group ? group->find_tasks(target.task) : std::nullopt;
  if (!tasks || !group->active.contains(tasks->first()) || group->attempt(tasks->first()).gone)
    return {};
  int depth = 1;
  for (const Group* above = group; above != nullptr && above->run.parent; ++depth) {
    above = state.groups.find(above->run.parent->group);
  }
  if (depth >= kDeepestNesting) {
    throw Refusal{Refusal::Code::over_limit, "groups are nested 64 deep, which is the limit"};
  }
  return TaskRef{group->id(), tasks->first()};
}

void schedule_new_tasks(Group& group, TaskRange added) {
  for (TaskIndex task = added.begin; task < added.end; ++task) {
    group.tally(task, 1);
    if (group.run.state == GroupState::stopping) {
      group.skip(task);
    } else {
      group.schedule.startable.push_back(task);
    }
  }
}

// Leaves only those that the group does not have yet. True if there is anything left to do.
bool drop_known_items(const Group& group, AddItems& request) {
  if (group.task_specs.empty() || !group.task_specs[0].is_batch()) {
    throw Refusal{Refusal::Code::wrong_state, label(group) + " is not a batch"};
  }
  const std::uint64_t known = group.task_specs[0].items.size();
  if (request.offset > known) {
    throw Refusal{Refusal::Code::invalid, fmt::format("offset: {} is past the {} items of {}",
                                                      request.offset, known, label(group))};
  }
  std::vector<std::string>& items = request.items;
  items.erase(items.begin(), items.begin() + std::min(known - request.offset, items.size()));
  if (!group.run.counts.may_grow && !items.empty()) {
    throw Refusal{Refusal::Code::wrong_state,
                  "cannot add items to " + label(group) + ": its input has ended"};
  }
  return group.run.counts.may_grow;
}

// Checks a submission that has a rendezvous, and makes its task a set of ranks.
void plan_ranks(std::vector<TaskSpec>& tasks) {
  if (tasks.size() != 1 || tasks[0].is_batch() || tasks[0].kind != TaskKind::job) {
    throw Refusal{Refusal::Code::invalid,
                  "rendezvous: a group on several nodes has one job, with or without replicas"};
  }
  if (tasks[0].replicas > kMostRanksOfNode) {
    throw Refusal{Refusal::Code::over_limit, "rendezvous: a node may run at most 256 ranks"};
  }
  tasks[0].replicas = std::max(tasks[0].replicas, 1U);
}

// It is the node's lease in etcd too, and so a positive int64.
NodeId new_node_id(const Group& group, const Context& context) {
  const std::string unique = fmt::format("{} {} {} {}", group.spec.rendezvous->host, label(group),
                                         context.time().time_since_epoch().count(),
                                         context.wall().time_since_epoch().count());
  return NodeId{std::hash<std::string>{}(unique) >> 1 | 1};
}

// A group that is run from inside a queue's slot would wait for ever for another.
bool is_inside_slot(const State& state, const GroupRun& run, const std::string& queue) {
  const Group* parent = run.parent ? state.groups.find(run.parent->group) : nullptr;
  return parent != nullptr &&
         (parent->run.placement->queue == queue || is_inside_slot(state, parent->run, queue));
}

std::optional<WallTime> start_time_of(const Submit& request, WallTime now) {
  validate_duration("delay", request.delay);
  if (request.delay && request.start_at) {
    throw Refusal{Refusal::Code::invalid, "delay: a group has a start time or a delay, not both"};
  }
  if (request.start_at > now + common::kLongestDuration) {
    throw Refusal{Refusal::Code::invalid, "start_at: it is more than ten years ahead"};
  }
  return request.delay ? now + *request.delay : request.start_at;
}

void describe_draft(Group& draft, const Submit& request, WallTime now) {
  GroupRun& run = draft.run;
  run.name = draft.spec.name;
  run.account = draft.spec.account.id;
  run.user = draft.spec.account.name;
  run.owner = request.owner;
  run.origin = request.origin;
  run.created_at = now;
}

void place_draft(const State& state, Group& draft, Placement placement,
                 const std::vector<Prerequisite>& after) {
  if (!is_inside_slot(state, draft.run, draft.spec.queue)) placement.queue = draft.spec.queue;
  placement.priority = draft.spec.priority;
  draft.spec.after.clear();
  for (const Prerequisite& other : after) {
    draft.spec.after.push_back({other.id, other.name});
    if (!has_ended(other.state) && std::ranges::count(placement.awaited, other.id) == 0) {
      placement.awaited.push_back(other.id);
    }
  }
  draft.run.placement = Owned<Admission, Placement>{std::move(placement)};
}

void name_after_program(TaskSpec& task, const Group& group) {
  std::string stem = task.command.empty() ? "" : task.command[0];
  stem = stem.substr(stem.rfind('/') + 1, 64);
  std::erase_if(stem, [](unsigned char c) { return std::isgraph(c) == 0; });
  if (stem.empty()) stem = "task";
  task.name = stem;
  for (std::size_t n = 2; name_is_taken(task, group); n = std::max(n + 1, group.tasks.size())) {
    task.name = fmt::format("{}-{}", stem, n);
  }
}

}  // namespace

Group draft_group(const State& state, GroupSpec spec, std::vector<TaskSpec> tasks,
                  Placement& placement, bool more_items) {
  validate(spec);
  if (more_items && (tasks.size() != 1 || !tasks[0].is_batch() || tasks[0].is_service())) {
    throw Refusal{Refusal::Code::invalid,
                  "more_items: the group must be one job, with at least one item"};
  }
  if (spec.rendezvous) plan_ranks(tasks);
  Group draft{.spec = std::move(spec)};
  draft.spec.last_apply.reset();
  draft.run.counts.may_grow = more_items;
  for (TaskSpec& task : tasks) {
    task.in_group = {};  // It may come from a group that has ended.
    if (task.name.empty())
      task.name = task.is_batch() ? "job" : task.replicas > 0 ? "rank" : "main";
    placement.wanted_gpus += state.admission.plan_gpus(draft, task, placement.wanted_gpus);
    validate(task, draft, state.context.settings());
    if (name_is_taken(task, draft)) {
      throw Refusal{Refusal::Code::invalid,
                    "tasks: duplicate task name " + common::in_quotes(task.name)};
    }
    draft.run.is_batch = draft.run.is_batch || task.is_batch();
    schedule_new_tasks(draft, draft.add_tasks(std::move(task)));
  }
  for (std::size_t stage = 0; stage < draft.task_specs.size(); ++stage) {
    validate_after(draft.task_specs[stage], draft);
    draft.link_stage(stage);
  }
  validate_acyclic(draft);
  GroupRun& run = draft.run;
  run.port_names = draft.spec.free_ports;
  const auto file = std::ranges::find(draft.spec.files, false, &SourceFile::is_env_file);
  if (file != draft.spec.files.end()) run.file = file->path;
  if (!draft.task_specs.empty()) {
    const TaskSpec& first = draft.task_specs[0];
    run.command = command_preview(first.command.empty() ? first.items : first.command);
  }
  return draft;
}

Answer Lifecycle::submit(Submit request) {
  State& state = *state_;
  if (const Group* known = state.groups.find_request(request.spec.request_id)) return {known->id()};
  if (request.tasks.empty() && !request.opener) {
    throw Refusal{Refusal::Code::invalid, "tasks: there is no command to run"};
  }
  Placement placement;
  Group draft = draft_group(state, std::move(request.spec), std::move(request.tasks), placement,
                            request.more_items);
  placement.start_at = start_time_of(request, state.context.wall());
  const std::uint32_t account = draft.spec.account.id;
  state.admission.check_queue(draft.spec.queue, account);
  if (request.opener) state.members.check_room(*request.opener);
  check_room(state, draft.spec);
  draft.run.parent = find_parent(state, request.parent, account);
  validate_load(state.context.settings().limits, account, state.loads[account],
                {1, draft.tasks.size(), draft.at_once(0), 0, draft.wanted_ports()});

  draft.run.id = GroupId{state.next_group++};
  describe_draft(draft, request, state.context.wall());
  place_draft(state, draft, std::move(placement), request.after);
  if (draft.spec.rendezvous) {
    draft.run.node = Owned<Nodes, NodeIdentity>{{new_node_id(draft, state.context)}};
  }
  Group& group = state.insert(std::move(draft));
  Unsaved& unsaved = state.context.save(group);
  unsaved.spec = true;
  for (std::size_t i = 0; i < group.task_specs.size(); ++i) unsaved.task_specs.insert(i);
  state.resources.add_scratch_folder(group);
  state.context.log(group, "group_submitted");
  if (request.owner) state.context.emit(WatchOwner{group.id(), *request.owner});
  // A loss of power also ends an owner or an opener, so only without one is a promise at stake.
  if (!request.owner && !request.opener) state.context.require_sync();
  if (request.opener) {
    request.opener->is_opener = true;
    add_member(state, group, std::move(*request.opener));
  }
  state.admission.enroll(group);
  for (const Prerequisite& other : request.after) {
    if (other.state > GroupState::succeeded) fail(state.admission.failure_after(group.id(), other));
  }
  return {group.id()};
}

Answer Lifecycle::add_task(AddTask request) {
  State& state = *state_;
  Group& group = state.groups.get(request.group);
  TaskSpec& task = request.task;
  if (const TaskSpec* known = group.added_by(task.request_id)) return {group.id(), known->name};
  refuse_if_shared(group, "add a task to");
  if (task.name.empty()) name_after_program(task, group);
  task.is_extra = runs_until_stopped(group);
  inherit_variables(task, group);
  const std::uint32_t gpus =
      state.admission.plan_gpus(group, task, group.run.placement->wanted_gpus);
  validate(task, group, state.context.settings());
  validate_after(task, group);
  if (!group.is_going()) throw too_late(group, "add a task to");
  if (name_is_taken(task, group)) {
    throw Refusal{Refusal::Code::exists,
                  label(group) + " already has a task " + common::in_quotes(task.name)};
  }
  const std::size_t at_once =
      task.is_service() ? task.count() : group.at_once(task.count()) - group.at_once(0);
  validate_load(state.context.settings().limits, group.run.account, state.loads[group.run.account],
                {.tasks = task.count(), .tasks_at_once = at_once, .ports = task.replicas > 0});
  state.admission.add_gpus(group, task, gpus);
  Answer answer{group.id(), task.name};
  state.weigh(group, -1);
  schedule_new_tasks(group, group.add_tasks(std::move(task)));
  state.weigh(group, 1);
  group.link_stage(group.schedule.stages.size() - 1);
  state.context.save(group).task_specs.insert(group.task_specs.size() - 1);
  state.context.log(group, group.first_tasks.back(), "task_added");
  state.context.require_sync();
  return answer;
}

Answer Lifecycle::add_items(AddItems request) {
  State& state = *state_;
  Group& group = state.groups.get(request.group);
  GroupRun& run = group.run;
  if (!drop_known_items(group, request)) return {group.id()};
  if (run.outcome || has_ended(run.state)) throw too_late(group, "add items to");
  validate_text("error", request.error, kLongestReason);
  if (!request.is_last && (request.detaches || !request.error.empty())) {
    throw Refusal{Refusal::Code::invalid, "detach and error go only with the last items"};
  }
  if (request.detaches && group.spec.hold_output) {
    throw Refusal{Refusal::Code::invalid, "detach: nobody would take the output that is held"};
  }
  if (const std::size_t count = request.items.size(); count > 0) {
    const Limits& limits = state.context.settings().limits;
    validate_added_items(group, request.items);
    validate_room(count, group, limits);
    validate_load(limits, run.account, state.loads[run.account],
                  {.tasks = count, .tasks_at_once = group.at_once(count) - group.at_once(0)});
    state.weigh(group, -1);
    const TaskRange added = group.add_items(request.items);
    schedule_new_tasks(group, added);
    state.weigh(group, 1);
    state.context.save(group).items.push_back(
        {group.replica_of(added.begin), added.begin, std::move(request.items)});
  }
  run.counts.may_grow = !request.is_last;
  run.input_error = std::move(request.error);
  if (request.detaches) run.owner.reset();
  if (!run.owner) state.context.require_sync();
  state.touch(group);
  state.context.emit(Changed{group.id()});
  return {group.id()};
}

void Lifecycle::on_items_stored(const ItemsStored& stored) {
  if (Group* group = state_->groups.find(stored.group))
    group->input.stored = std::max(group->input.stored, stored.count);
}

}  // namespace tether::core

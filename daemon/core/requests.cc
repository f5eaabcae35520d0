#include "daemon/core/requests.h"

#include <algorithm>
#include <cctype>

#include "common/signals.h"
#include "common/text.h"
#include "daemon/core/members.h"
#include "daemon/core/nodes.h"
#include "daemon/core/queues.h"
#include "daemon/core/resources.h"
#include "daemon/core/stopping.h"
#include "daemon/core/validate.h"

namespace tether::core {
namespace {

using Code = Refusal::Code;

constexpr int kDeepestNesting = 64;

std::vector<std::string> command_preview(const std::vector<std::string>& command) {
  std::vector<std::string> preview;
  std::size_t room = 1000;
  for (const std::string& argument : command) {
    preview.push_back(common::shorten(argument, room));
    if (argument.size() >= room) break;
    room -= argument.size() + 1;
  }
  return preview;
}

void check_admission(State& state, const GroupSpec& spec) {
  if (state.shutting_down) throw Refusal{Code::wrong_state, "the daemon is stopping"};
  if (const Group* other = spec.name.empty()
                               ? nullptr
                               : state.find(Target{.name = spec.name, .account = spec.account.id});
      other != nullptr && !has_ended(other->run.state)) {
    throw Refusal{Code::exists, "the name " + common::in_quotes(spec.name) + " is in use by " +
                                    label(*other) + ", which has not ended"};
  }
  if (state.live_groups >= state.settings.limits.live_groups) {
    throw Refusal{Code::over_limit,
                  std::to_string(state.live_groups) +
                      " groups are live, which is the limit; wait for some to end, or raise "
                      "limits.live_groups in tetherd.toml"};
  }
}

// A task that has ended is nobody's parent: its variables may live on in a shell that was detached.
std::optional<TaskRef> find_parent(State& state, const std::string& text, std::uint32_t account) {
  if (text.empty()) return std::nullopt;
  Target target = Target::parse(text);
  target.account = account;
  const Group* group = state.find(target);
  if (group != nullptr && group->run.account != account) return std::nullopt;
  const std::optional<TaskRange> tasks = group ? group->find_tasks(target.task) : std::nullopt;
  if (!tasks || !group->active.contains(tasks->begin) || group->tasks[tasks->begin].gone) return {};
  int depth = 1;
  for (const Group* above = group; above != nullptr && above->run.parent; ++depth) {
    above = state.find(above->run.parent->group);
  }
  if (depth >= kDeepestNesting) {
    throw Refusal{Code::over_limit, "groups are nested 64 deep, which is the limit"};
  }
  return TaskRef{group->id(), tasks->begin};
}

void append_tasks(Group& group, TaskSpec spec) {
  const TaskRange added = group.add_tasks(std::move(spec));
  for (TaskIndex task = added.begin; task < added.end; ++task) {
    group.startable.push_back(task);
    group.tally(task, 1);
  }
}

// The group with all its tasks, not yet known to the state.
Group draft_group(const State& state, GroupSpec spec, std::vector<TaskSpec> tasks) {
  validate(spec);
  plan_share(spec, tasks);
  Group draft{.spec = std::move(spec)};
  for (TaskSpec& task : tasks) {
    if (task.name.empty())
      task.name = task.is_batch() ? "job" : task.replicas > 0 ? "rank" : "main";
    draft.run.wanted_gpus += plan_gpus(state, draft, task);
    validate(task, draft, state.settings);
    if (name_is_taken(task, draft)) {
      throw Refusal{Code::invalid, "tasks: duplicate task name " + common::in_quotes(task.name)};
    }
    draft.run.is_batch = draft.run.is_batch || task.is_batch();
    append_tasks(draft, std::move(task));
  }
  for (std::size_t stage = 0; stage < draft.stages.size(); ++stage) {
    validate_after(draft.task_specs[stage], draft);
    draft.link_stage(stage);
  }
  validate_acyclic(draft);
  return draft;
}

// A group that is run from inside a queue's slot would wait for ever for another.
bool is_inside_slot(State& state, const GroupRun& run, const std::string& queue) {
  const Group* parent = run.parent ? state.find(run.parent->group) : nullptr;
  return parent != nullptr &&
         (parent->run.queue == queue || is_inside_slot(state, parent->run, queue));
}

void await_groups(State& state, Group& group, const std::vector<Prerequisite>& after) {
  std::vector<GroupId>& awaited = group.run.awaited;
  for (const Prerequisite& other : after) {
    if (!has_ended(other.state) && std::count(awaited.begin(), awaited.end(), other.id) == 0) {
      awaited.push_back(other.id);
    }
  }
  enroll(state, group);
  for (const Prerequisite& other : after) {
    if (other.state > GroupState::succeeded) give_up_on(state, group, other);
  }
}

void name_after_program(TaskSpec& task, const Group& group) {
  std::string stem = task.command.empty() ? "" : task.command[0];
  stem = stem.substr(stem.rfind('/') + 1, 64);
  std::erase_if(stem, [](unsigned char c) { return std::isgraph(c) == 0; });
  if (stem.empty()) stem = "task";
  task.name = stem;
  for (std::size_t n = 2; name_is_taken(task, group); n = std::max(n + 1, group.tasks.size())) {
    task.name = stem + "-" + std::to_string(n);
  }
}

void set_paused(State& state, Group& group, bool paused) {
  if (group.run.state != (paused ? GroupState::running : GroupState::paused)) return;
  state.set_state(group, paused ? GroupState::paused : GroupState::running);
  state.log(group, paused ? "group_paused" : "group_resumed");
  for (const auto& [task, children] : group.children) {
    for (const GroupId child : children) set_paused(state, *state.find(child), paused);
  }
}

}  // namespace

Answer submit(State& state, Submit request) {
  if (const auto known = state.by_request.find(request.spec.request_id);
      known != state.by_request.end()) {
    return {known->second};
  }
  if (request.tasks.empty() && !request.opener) {
    throw Refusal{Code::invalid, "tasks: there is no command to run"};
  }
  Group draft = draft_group(state, std::move(request.spec), std::move(request.tasks));
  check_queue(state, draft.spec.queue, draft.spec.account.id);
  if (request.opener) check_admission(state, *request.opener);
  check_admission(state, draft.spec);
  draft.run.parent = find_parent(state, request.parent, draft.spec.account.id);
  state.check_load(draft.spec.account.id,
                   {1, draft.tasks.size(), draft.at_once(0), 0, draft.wanted_ports()});

  draft.run.id = GroupId{state.counters.group++};
  if (draft.spec.rendezvous) draft.run.node = new_node_id(draft, state.now);
  draft.run.name = draft.spec.name;
  draft.run.account = draft.spec.account.id;
  draft.run.user = draft.spec.account.name;
  if (!draft.task_specs.empty()) {
    const TaskSpec& first = draft.task_specs[0];
    draft.run.command = command_preview(first.command.empty() ? first.items : first.command);
  }
  if (!is_inside_slot(state, draft.run, draft.spec.queue)) draft.run.queue = draft.spec.queue;
  draft.run.priority = draft.spec.priority;
  draft.run.owner = request.owner;
  draft.run.created_at = state.now.wall;
  Group& group = state.insert(std::move(draft));
  Unsaved& unsaved = state.touch(group);
  unsaved.spec = true;
  for (std::size_t i = 0; i < group.task_specs.size(); ++i) unsaved.task_specs.insert(i);
  add_scratch_folder(state, group);
  state.log(group, "group_submitted");
  if (request.owner) {
    state.effects.emplace_back(WatchOwner{group.id(), *request.owner});
  } else if (!request.opener) {
    state.changes.needs_sync = true;
  }
  if (request.opener) {
    request.opener->group = group.id();
    request.opener->is_opener = true;
    admit_member(state, std::move(*request.opener));
  }
  await_groups(state, group, request.after);
  return {group.id()};
}

Answer add_task(State& state, AddTask request) {
  Group& group = state.group(request.group);
  TaskSpec& task = request.task;
  if (const TaskSpec* known = group.added_by(task.request_id)) return {group.id(), known->name};
  refuse_if_shared(group, "add a task to");
  if (task.name.empty()) name_after_program(task, group);
  const std::uint32_t gpus = plan_gpus(state, group, task);
  validate(task, group, state.settings);
  validate_after(task, group);
  if (!group.is_going()) throw too_late(group, "add a task to");
  if (name_is_taken(task, group)) {
    throw Refusal{Code::exists,
                  label(group) + " already has a task " + common::in_quotes(task.name)};
  }
  const std::size_t at_once =
      task.is_service() ? task.count() : group.at_once(task.count()) - group.at_once(0);
  state.check_load(group.run.account,
                   {.tasks = task.count(), .tasks_at_once = at_once, .ports = task.replicas > 0});
  if (group.run.state != GroupState::queued) take_gpus(state, group, gpus);
  group.run.wanted_gpus += gpus;
  Answer answer{group.id(), task.name};
  state.weigh(group, -1);
  append_tasks(group, std::move(task));
  state.weigh(group, 1);
  group.link_stage(group.stages.size() - 1);
  state.touch(group).task_specs.insert(group.task_specs.size() - 1);
  state.log(group, group.first_tasks.back(), "task_added");
  state.changes.needs_sync = true;
  return answer;
}

Answer interrupt(State& state, const Interrupt& request) {
  Group& group = state.group(request.group);
  validate_text("reason", request.reason, kLongestReason);
  validate_duration("grace", request.grace);
  const TaskRange tasks = group.select(request.task);
  const Haste haste{.grace = request.grace,
                    .kill_by = request.force ? std::optional{state.now.time} : std::nullopt};
  const std::string reason = request.reason.empty() ? "interrupted on request" : request.reason;
  // Or it could start after all, after a loss of power.
  if (group.run.state == GroupState::queued) state.changes.needs_sync = true;
  if (request.task.empty()) {
    interrupt_group(state, group, reason, haste);
  } else {
    for (TaskIndex task = tasks.begin; task < tasks.end; ++task) {
      interrupt_task(state, group, task, reason, haste);
    }
  }
  return {group.id()};
}

Answer send_signal(State& state, const Signal& request) {
  Group& group = state.group(request.group);
  validate_signal("signal", request.signal);
  const TaskRange tasks = group.select(request.task);
  const auto begin = group.active.lower_bound(tasks.begin);
  const auto end = group.active.lower_bound(tasks.end);
  if (begin == end) {
    throw Refusal{Code::wrong_state, "nothing to signal: " + label(group) + " has no running task" +
                                         (request.task.empty() ? "" : " " + request.task)};
  }
  std::for_each(begin, end, [&](TaskIndex task) {
    state.effects.emplace_back(
        SendSignal{group.attempt_of(task), request.signal, request.all_processes});
    state.log(group, task, "task_signalled", common::signal_name(request.signal));
  });
  return {group.id()};
}

Answer pause(State& state, const Pause& request) {
  Group& group = state.group(request.group);
  if (group.run.state >= GroupState::stopping) {
    throw too_late(group, request.paused ? "pause" : "resume");
  }
  if (group.run.state == GroupState::queued && request.paused) {
    throw Refusal{Code::wrong_state,
                  "cannot pause " + label(group) +
                      ": it has not started; `tether queue pause` holds a queue"};
  }
  set_paused(state, group, request.paused);
  return {group.id()};
}

void shut_down(State& state) {
  state.shutting_down = true;
  for (auto& [id, group] : state.groups) {
    interrupt_group(state, group, "the daemon was stopped", {});
  }
}

}  // namespace tether::core

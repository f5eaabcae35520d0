#include "daemon/core/resources.h"

#include "common/text.h"
#include "daemon/core/chores.h"
#include "daemon/core/program.h"
#include "daemon/core/stopping.h"
#include "daemon/core/validate.h"

namespace tether::core {
namespace {

using Code = Refusal::Code;

// A group that goes through a great many resources keeps only so many that have ended.
constexpr std::size_t kMostEndedKept = 100;

Member* owner_of_callback(State& state, const Resource& resource) {
  if (resource.kind != ResourceKind::callback || !resource.member) return nullptr;
  const auto found = state.members.find(*resource.member);
  return found != state.members.end() ? &found->second : nullptr;
}

void index(State& state, Group& group, const Resource& resource) {
  state.resource_groups[resource.id] = group.id();
  if (has_ended(resource.state)) return group.ended_resources.push_back(resource.id);
  group.live_resources[resource.name] = resource.id;
  if (!resource.request_id.empty()) group.resource_by_request[resource.request_id] = resource.id;
  if (resource.task) group.task_resources.emplace(*resource.task, resource.id);
  if (Member* member = owner_of_callback(state, resource)) member->callbacks.insert(resource.id);
}

ResourceId insert(State& state, Group& group, Resource resource) {
  const ResourceId id = resource.id = ResourceId{state.counters.resource++};
  if (resource.name.empty()) {
    const std::string detail = detail_of(resource);
    resource.name = detail.empty() ? "callback" : common::shorten(common::printable(detail), 100);
    if (group.live_resources.contains(resource.name)) {
      resource.name += " #" + std::to_string(number(id));
    }
  }
  const Resource& added = group.resources[id] = std::move(resource);
  index(state, group, added);
  group.run.resource_peak =
      std::max(group.run.resource_peak, static_cast<std::uint32_t>(group.live_resources.size()));
  state.touch(group, added);
  return id;
}

// True if it has ended.
bool release(State& state, Group& group, Resource& resource) {
  if (resource.state != ResourceState::held || state.recovering) return has_ended(resource.state);
  if (resource.kind == ResourceKind::callback) {
    end_resource(state, group, resource, "");
    return true;
  }
  resource.state = ResourceState::releasing;
  start_chore(state, group, Role::cleanup, number(resource.id));
  return false;
}

void check_room(const State& state, const Group& group, const std::string& name) {
  if (group.live_resources.contains(name)) {
    throw Refusal{Code::exists,
                  label(group) + " already has a resource " + common::in_quotes(name)};
  }
  if (group.live_resources.size() >= state.settings.limits.resources_per_group) {
    throw Refusal{Code::over_limit, label(group) + " has " +
                                        std::to_string(group.live_resources.size()) +
                                        " resources, which is the limit; release some, or raise "
                                        "limits.resources_per_group in tetherd.toml"};
  }
}

}  // namespace

std::string detail_of(const ResourceSpec& resource) {
  std::string detail = resource.path;
  for (const std::string& word : resource.command) detail += (detail.empty() ? "" : " ") + word;
  return common::shorten(detail, 300);
}

Answer add_resource(State& state, AddResource request) {
  const Member* member = request.member ? &state.member(*request.member) : nullptr;
  if (member != nullptr ? !member->group : request.spec.kind == ResourceKind::callback) {
    throw Refusal{Code::invalid, member != nullptr ? "a member with no group can have no resource"
                                                   : "only a member can register a callback"};
  }
  Group* group = state.find(member != nullptr ? *member->group : request.group);
  if (group != nullptr && group->resource_by_request.contains(request.request_id)) {
    return {.group = group->id(), .resource = group->resource_by_request.at(request.request_id)};
  }
  if (member != nullptr && member->stop) {
    throw Refusal{Code::wrong_state, "cannot add a resource: the member has been told to stop (" +
                                         describe(*member->stop) + ")"};
  }
  if (group == nullptr) throw Target{.id = request.group}.not_found();
  if (!group->is_going()) throw too_late(*group, "add a resource to");
  Resource resource{std::move(request.spec)};
  validate(resource, request.surroundings ? *request.surroundings : group->spec.surroundings);
  if (request.surroundings) validate("surroundings", *request.surroundings);
  validate_text("request_id", request.request_id, kLongestName);
  check_room(state, *group, resource.name);
  if (member != nullptr) resource.task = member->task;
  if (!request.task.empty()) resource.task = group->select(request.task).begin;
  resource.member = request.member;
  resource.surroundings = std::move(request.surroundings);
  resource.request_id = std::move(request.request_id);
  return {.group = group->id(), .resource = insert(state, *group, std::move(resource))};
}

Answer release_resource(State& state, const ReleaseResource& request) {
  if (number(request.id) == 0 || number(request.id) >= state.counters.resource) {
    throw Refusal{Code::not_found, "no resource " + std::to_string(number(request.id)) +
                                       "; `tether resource list` lists them"};
  }
  const auto owner = state.resource_groups.find(request.id);
  if (owner == state.resource_groups.end()) return {};
  Group& group = state.group(owner->second);
  Resource& resource = group.resources.at(request.id);
  if (resource.state != ResourceState::held) return {.group = group.id(), .resource = request.id};
  if (resource.is_scratch) {
    throw Refusal{Code::wrong_state,
                  "TETHER_TMPDIR is removed when its group ends, and not before"};
  }
  if (request.keep) {
    end_resource(state, group, resource, "", ResourceState::kept);
  } else if (resource.kind == ResourceKind::callback) {
    end_resource(state, group, resource, common::shorten(request.error, kLongestReason));
  } else {
    release(state, group, resource);
  }
  return {.group = group.id(), .resource = request.id};
}

void add_scratch_folder(State& state, Group& group) {
  Resource scratch{{.name = "TETHER_TMPDIR", .path = scratch_folder(state.settings, group)}};
  scratch.is_scratch = true;
  insert(state, group, std::move(scratch));
}

void add_declared_cleanups(State& state, Group& group) {
  for (const ResourceSpec& spec : group.spec.cleanups) {
    Resource declared{spec};
    declared.is_declared = true;
    if (group.live_resources.contains(declared.name)) declared.name.clear();
    insert(state, group, std::move(declared));
  }
}

bool release_resources(State& state, Group& group, bool for_restart) {
  for (auto newest = group.resources.rbegin(); newest != group.resources.rend(); ++newest) {
    Resource& resource = newest->second;
    if (for_restart && resource.outlasts_restarts()) continue;
    if (!release(state, group, resource)) return false;
  }
  return true;
}

bool release_resources_of(State& state, Group& group, TaskIndex task) {
  for (;;) {
    auto newest = group.task_resources.lower_bound({task + 1, ResourceId{}});
    if (newest == group.task_resources.begin() || (--newest)->first != task) return true;
    if (!release(state, group, group.resources.at(newest->second))) return false;
  }
}

void end_resource(State& state, Group& group, Resource& resource, const std::string& error,
                  ResourceState if_well) {
  resource.state = error.empty() ? if_well : ResourceState::failed;
  resource.error = error;
  resource.surroundings.reset();
  state.touch(group, resource);
  state.effects.emplace_back(Changed{group.id()});
  group.live_resources.erase(resource.name);
  group.resource_by_request.erase(resource.request_id);
  if (Member* member = owner_of_callback(state, resource)) member->callbacks.erase(resource.id);
  if (resource.task) {
    group.task_resources.erase({*resource.task, resource.id});
    group.startable.push_front(*resource.task);  // Its restart may have waited for this.
  }
  if (!error.empty()) {
    const bool is_callback = resource.kind == ResourceKind::callback;
    fail_cleanup(state, group,
                 (is_callback ? "the callback " : "the clean-up of ") +
                     common::in_quotes(resource.name) + " failed: " + error);
  }
  group.ended_resources.push_back(resource.id);
  while (group.ended_resources.size() > kMostEndedKept && group.is_going()) {
    const ResourceId oldest = group.ended_resources.front();
    group.ended_resources.pop_front();
    state.touch(group, group.resources.extract(oldest).mapped());
    state.resource_groups.erase(oldest);
  }
}

void fail_cleanup(State& state, Group& group, const std::string& message) {
  state.log(group, "resource_failed", message);
  spoil(state, group, {.kind = CauseKind::cleanup, .message = message});
}

void index_resources(State& state, Group& group) {
  for (const auto& [id, resource] : group.resources) index(state, group, resource);
}

}  // namespace tether::core

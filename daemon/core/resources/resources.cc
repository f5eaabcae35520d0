#include "daemon/core/resources/resources.h"

#include <fmt/format.h>

#include "common/text.h"
#include "daemon/core/rules/program.h"
#include "daemon/core/rules/validate.h"

namespace tether::core {
namespace {

// A group that goes through a great many resources keeps only so many that have ended.
constexpr std::size_t kMostEndedKept = 100;

// A callback that has returned is reported. Of any other, only its process knew whether it began.
constexpr const char* kUnfinished = "cut short or never ran: its process went without reporting it";

void check_room(const Group& group, const std::string& name, const Limits& limits) {
  const auto& live = group.resources->by_name;
  if (live.contains(name)) {
    throw Refusal{
        Refusal::Code::exists,
        fmt::format("{} already has a resource {}{}", label(group), common::in_quotes(name),
                    group.tasks.size() > 1
                        ? "; all its tasks share the names, so add the task's name to it"
                        : "")};
  }
  if (live.size() >= limits.resources_per_group) {
    throw Refusal{Refusal::Code::over_limit,
                  fmt::format("{} has {} resources, which is the limit; release some, or raise "
                              "limits.resources_per_group in tetherd.toml",
                              label(group), live.size())};
  }
}

}  // namespace

const Group* Resources::group_of(ResourceId id) const {
  const auto found = group_by_resource_.find(id);
  return found != group_by_resource_.end() ? groups_.find(found->second) : nullptr;
}

Answer Resources::add(AddResource request) {
  const Member* member = request.member ? &members_.get(*request.member) : nullptr;
  if (member != nullptr ? !member->group : request.spec.kind == ResourceKind::callback) {
    throw Refusal{Refusal::Code::invalid, member != nullptr
                                              ? "a member with no group can have no resource"
                                              : "only a member can register a callback"};
  }
  const Group* group = groups_.find(member != nullptr ? *member->group : request.group);
  if (group != nullptr && group->resources->by_request.contains(request.request_id)) {
    return {.group = group->id(), .resource = group->resources->by_request.at(request.request_id)};
  }
  if (member != nullptr && member->stop) {
    throw Refusal{Refusal::Code::wrong_state,
                  fmt::format("cannot add a resource: the member has been told to stop ({})",
                              describe(*member->stop))};
  }
  if (group == nullptr) throw Target{.id = request.group}.not_found();
  if (!group->is_going()) throw too_late(*group, "add a resource to");
  Resource resource{std::move(request.spec)};
  validate(resource, request.surroundings ? *request.surroundings : group->spec.surroundings);
  if (request.surroundings) validate("surroundings", *request.surroundings);
  validate_text("request_id", request.request_id, kLongestName);
  check_room(*group, resource.name, context_.settings().limits);
  if (member != nullptr) resource.task = member->task;
  if (!request.task.empty()) resource.task = group->select(request.task).first();
  resource.member = request.member;
  resource.surroundings = std::move(request.surroundings);
  resource.request_id = std::move(request.request_id);
  return {.group = group->id(), .resource = insert(*group, std::move(resource))};
}

void Resources::add_scratch_folder(const Group& group) {
  Resource scratch{{.name = "TETHER_TMPDIR", .path = scratch_folder(context_.settings(), group)}};
  scratch.is_scratch = true;
  insert(group, std::move(scratch));
}

static bool is_among(const ResourceSpec& spec, const std::vector<ResourceSpec>& others) {
  return std::ranges::any_of(others,
                             [&](const ResourceSpec& other) { return spec.does_as(other); });
}

void Resources::revise_declared_cleanups(const Group& group,
                                         const std::vector<ResourceSpec>& before) {
  const auto live = group.resources->by_name;  // A copy, since `end` takes entries out.
  for (const auto& [name, id] : live) {
    Resource& resource = group.resources.edit().all.at(id);
    if (resource.is_declared && resource.state == ResourceState::held &&
        !is_among(resource, group.spec.cleanups)) {
      end(group, resource, "", ResourceState::kept);
    }
  }
  add_declared_cleanups(group, before);
}

void Resources::add_declared_cleanups(const Group& group, const std::vector<ResourceSpec>& known) {
  for (const ResourceSpec& spec : group.spec.cleanups) {
    if (is_among(spec, known)) continue;
    Resource declared{spec};
    declared.is_declared = true;
    if (group.resources->by_name.contains(declared.name)) declared.name.clear();
    insert(group, std::move(declared));
  }
}

ResourceId Resources::insert(const Group& group, Resource resource) {
  const ResourceId id = resource.id = ResourceId{next_id_++};
  GroupResources& list = group.resources.edit();
  if (resource.name.empty()) {
    const std::string detail = detail_of(resource);
    resource.name = detail.empty() ? "callback" : common::shorten(common::printable(detail), 100);
    if (list.by_name.contains(resource.name)) resource.name += fmt::format(" #{}", number(id));
  }
  index(group, list.all[id] = std::move(resource));
  std::uint32_t& peak = group.run.resource_peak.edit();
  peak = std::max(peak, static_cast<std::uint32_t>(list.by_name.size()));
  context_.save(group).resources.insert(id);
  return id;
}

void Resources::index(const Group& group, const Resource& resource) {
  GroupResources& list = group.resources.edit();
  group_by_resource_[resource.id] = group.id();
  if (has_ended(resource.state)) return list.ended.push_back(resource.id);
  list.by_name[resource.name] = resource.id;
  if (!resource.request_id.empty()) list.by_request[resource.request_id] = resource.id;
  if (resource.task) list.by_task.emplace(*resource.task, resource.id);
  if (resource.kind == ResourceKind::callback && resource.member) {
    callbacks_.emplace(*resource.member, resource.id);
  }
}

std::optional<Resources::Cleaned> Resources::release(const ReleaseResource& request) {
  if (number(request.id) == 0 || number(request.id) >= next_id_) {
    throw Refusal{
        Refusal::Code::not_found,
        fmt::format("no resource {}; `tether resource list` lists them", number(request.id))};
  }
  const Group* group = group_of(request.id);
  if (group == nullptr) return std::nullopt;
  Resource& resource = group->resources.edit().all.at(request.id);
  if (resource.state != ResourceState::held) return std::nullopt;
  if (resource.is_scratch) {
    throw Refusal{Refusal::Code::wrong_state,
                  "TETHER_TMPDIR is removed when its group ends, and not before"};
  }
  if (request.keep) {
    end(*group, resource, "", ResourceState::kept);
  } else if (resource.kind == ResourceKind::callback) {
    return end(*group, resource, common::shorten(request.error, kLongestReason));
  } else {
    clean_up(*group, resource);
  }
  return std::nullopt;
}

bool Resources::release_all(const Group& group, bool for_restart) {
  auto& all = group.resources.edit().all;
  for (auto newest = all.rbegin(); newest != all.rend(); ++newest) {
    Resource& resource = newest->second;
    if (for_restart && resource.outlasts_restarts()) continue;
    if (!clean_up(group, resource)) return false;
  }
  return true;
}

bool Resources::release_all_of(const Group& group, TaskIndex task) {
  GroupResources& list = group.resources.edit();
  for (;;) {
    auto newest = list.by_task.lower_bound({task + 1, ResourceId{}});
    if (newest == list.by_task.begin() || (--newest)->first != task) return true;
    if (!clean_up(group, list.all.at(newest->second))) return false;
  }
}

void Resources::withdraw_callbacks(const Group& group, MemberId member) {
  end_callbacks(group, member, "");
}

void Resources::abandon_callbacks(const Group& group, MemberId member) {
  end_callbacks(group, member, kUnfinished);
}

void Resources::end_callbacks(const Group& group, MemberId member, const std::string& error) {
  for (;;) {
    const auto callback = callbacks_.lower_bound({member, ResourceId{}});
    if (callback == callbacks_.end() || callback->first != member) return;
    end(group, group.resources.edit().all.at(callback->second), error);
  }
}

JobRunner Resources::cleanup_of(const Group& group, Resource& resource) {
  const Duration most = context_.settings().limits.cleanup_timeout;
  return {context_,
          group,
          resource.cleanup,
          Role::cleanup,
          number(resource.id),
          std::min(resource.timeout.value_or(most), most)};
}

// Starts the clean-up unless it has been started. True if the resource has ended.
bool Resources::clean_up(const Group& group, Resource& resource) {
  if (resource.state != ResourceState::held || context_.is_recovering()) {
    return has_ended(resource.state);
  }
  if (resource.kind == ResourceKind::callback) {
    end(group, resource, kUnfinished);
    return true;
  }
  resource.state = ResourceState::releasing;
  cleanup_of(group, resource).start(cleanup_program(context_.settings(), group, resource));
  return false;
}

std::optional<Resources::Cleaned> Resources::on_cleanup_report(const Group& group,
                                                               const AttemptReport& report) {
  auto& all = group.resources.edit().all;
  const auto found = all.find(ResourceId{report.key.index});
  if (found == all.end()) return std::nullopt;
  const auto ended = cleanup_of(group, found->second).on_report(report);
  return ended ? std::optional{end(group, found->second, ended->error)} : std::nullopt;
}

std::optional<Resources::Cleaned> Resources::on_cleanup_overdue(const Group& group, ResourceId id) {
  Resource& resource = group.resources.edit().all.at(id);
  const auto ended = cleanup_of(group, resource).cut_short();
  return ended ? std::optional{end(group, resource, ended->error)} : std::nullopt;
}

Resources::Cleaned Resources::end(const Group& group, Resource& resource, const std::string& error,
                                  ResourceState if_well) {
  resource.state = error.empty() ? if_well : ResourceState::failed;
  resource.error = error;
  resource.surroundings.reset();
  context_.save(group).resources.insert(resource.id);
  context_.emit(Changed{group.id()});
  Cleaned cleaned{group.id(), resource.task};
  if (!error.empty()) {
    cleaned.failure =
        fmt::format("{} {} failed: {}",
                    resource.kind == ResourceKind::callback ? "the callback" : "the clean-up of",
                    common::in_quotes(resource.name), error);
  }

  GroupResources& list = group.resources.edit();
  list.by_name.erase(resource.name);
  list.by_request.erase(resource.request_id);
  if (resource.task) list.by_task.erase({*resource.task, resource.id});
  if (resource.member) callbacks_.erase({*resource.member, resource.id});
  list.ended.push_back(resource.id);
  while (list.ended.size() > kMostEndedKept && group.is_going()) {
    const ResourceId oldest = list.ended.front();
    list.ended.pop_front();
    list.all.erase(oldest);
    group_by_resource_.erase(oldest);
    context_.save(group).resources.insert(oldest);
  }
  return cleaned;
}

void Resources::call_off(const Group& group) {
  for (auto& [id, resource] : group.resources.edit().all) cleanup_of(group, resource).call_off();
}

void Resources::forget(const Group& group) {
  for (const auto& [id, resource] : group.resources->all) group_by_resource_.erase(id);
}

void Resources::restore(const Group& group, bool rebooted) {
  for (auto& [id, resource] : group.resources.edit().all) {
    index(group, resource);
    if (!resource.cleanup.is_running()) continue;
    Program program = cleanup_program(context_.settings(), group, resource);
    if (rebooted) {
      cleanup_of(group, resource).start(std::move(program));
    } else {
      cleanup_of(group, resource).find(std::move(program));
    }
  }
}

}  // namespace tether::core

// How many GPUs a group needs, and the decisions that depend on which are free.

#include <fmt/format.h>

#include <algorithm>

#include "common/gpus/visible_gpus.h"
#include "daemon/core/admission/admission.h"

namespace tether::core {
namespace {

std::optional<common::VisibleGpus> submitters_gpus(const Group& group, const TaskSpec& spec) {
  return common::visible_gpus(
      (spec.surroundings ? *spec.surroundings : group.spec.surroundings).environment);
}

// Null if the group has no task that asks for GPUs.
const TaskSpec* first_with_gpus(const Group& group) {
  const auto found =
      std::ranges::find_if(group.task_specs, [](const TaskSpec& spec) { return spec.gpus > 0; });
  return found == group.task_specs.end() ? nullptr : &*found;
}

std::string never_fits(const Group& group, const TaskSpec& spec, std::uint64_t wanted,
                       std::size_t have) {
  const std::string need =
      fmt::format("the group needs {} GPU{} at once", wanted, wanted > 1 ? "s" : "");
  const std::string count = have == 0 ? "none" : fmt::to_string(have);
  if (const std::optional<common::VisibleGpus> visible = submitters_gpus(group, spec)) {
    return fmt::format("{}, and {} lists {}; they are taken from that list while it is set", need,
                       visible->variable, count);
  }
  return fmt::format(
      "{}, and this daemon has {}; `gpus` in tetherd.toml lists the devices, which otherwise come "
      "from the NVIDIA driver",
      need, count);
}

}  // namespace

GpuPool::Request Admission::gpu_request(const Group& group, const TaskSpec& spec,
                                        std::size_t count) const {
  std::optional<common::VisibleGpus> visible = submitters_gpus(group, spec);
  if (!visible) return {.from = context_.settings().gpus, .count = count};
  GpuPool::Request request{.from = std::move(visible->devices), .count = count};
  // A group that is run inside a task would wait for ever for the devices of that task.
  for (const Group* above = &group; above->run.parent;) {
    above = groups_.find(above->run.parent->group);
    if (above == nullptr) break;
    const auto is_held = [&](const std::string& device) {
      return std::ranges::count(above->run.placement->gpus, device) > 0;
    };
    if (std::ranges::any_of(request.from, is_held)) request.lenders.push_back(above->id());
  }
  return request;
}

std::uint32_t Admission::plan_gpus(const Group& group, TaskSpec& spec,
                                   std::uint32_t planned) const {
  if (spec.gpus == 0) return 0;
  const GpuPool::Devices from = gpu_request(group, spec, 0).from;
  std::uint64_t used = planned;
  if (const GpuPool::Devices& held = group.run.placement->gpus; !held.empty()) {
    used =
        std::ranges::count_if(from, [&](auto& gpu) { return std::ranges::count(held, gpu) > 0; });
  } else if (const TaskSpec* first = first_with_gpus(group);
             first != nullptr && gpu_request(group, *first, 0).from != from) {
    throw Refusal{Refusal::Code::invalid,
                  "gpus: the tasks of a group wait for their GPUs together, so they must inherit "
                  "the same CUDA_VISIBLE_DEVICES, or ROCm's variables"};
  }
  const std::uint64_t have = from.size();
  std::uint64_t shares = spec.count();
  if (spec.is_batch()) {
    // Items take turns, so a batch makes do with what there is.
    if (group.run.counts.may_grow && group.task_specs.empty()) shares = UINT32_MAX;
    const std::uint32_t max_parallel = group.spec.max_parallel;
    if (max_parallel > 0) shares = std::min<std::uint64_t>(shares, max_parallel);
    shares = std::clamp<std::uint64_t>((have - std::min(have, used)) / spec.gpus, 1, shares);
  }
  if (const std::uint64_t wanted = used + shares * spec.gpus; wanted > have) {
    throw Refusal{Refusal::Code::over_limit, never_fits(group, spec, wanted, have)};
  }
  spec.first_gpu = planned;
  spec.gpu_shares = static_cast<std::uint32_t>(shares);
  return spec.gpu_shares * spec.gpus;
}

void Admission::add_gpus(const Group& group, const TaskSpec& spec, std::uint32_t count) {
  if (count == 0) return;
  Placement& placement = group.run.placement.edit();
  if (group.run.state != GroupState::queued) {
    const auto devices = gpus_.find_free(gpu_request(group, spec, count));
    if (!devices) {
      throw Refusal{Refusal::Code::over_limit,
                    "too few GPUs are free now, and a task that is added cannot wait for them; "
                    "submit it as a group of its own"};
    }
    gpus_.take(group.id(), *devices);
    placement.gpus.insert(placement.gpus.end(), devices->begin(), devices->end());
  }
  placement.wanted_gpus += count;
  if (unmark_due(place_of(group))) due_.insert(place_of(group));
  gpus_have_changed_ = true;
}

std::optional<std::uint32_t> Admission::free_gpu_share(const Group& group, TaskIndex task) const {
  const TaskSpec& spec = group.spec_of(task);
  // An item takes any share that no other item runs on. Any other task has one of its own.
  std::vector<bool> is_free(spec.gpu_shares, spec.is_batch());
  if (spec.is_batch()) {
    for (const TaskIndex peer : group.active_among(group.tasks_of(group.spec_index(task)))) {
      is_free[*group.attempt(peer).gpu_share] = false;
    }
  } else {
    is_free[group.replica_of(task)] = true;
  }
  const auto is_held = [&](const std::string& gpu) { return gpus_.is_held_by_unkillable(gpu); };
  for (std::uint32_t share = 0; share < spec.gpu_shares; ++share) {
    if (is_free[share] && std::ranges::none_of(group.gpus_of(spec, share, 1), is_held))
      return share;
  }
  return std::nullopt;
}

void Admission::hold_gpus_for_unkillable(const Group& group, TaskIndex task) {
  gpus_.hold_for_unkillable(group.key_of(task), group.gpus_of(task));
}

bool Admission::release_gpus_from_unkillable(const AttemptKey& key) {
  if (!gpus_.release_from_unkillable(key)) return false;
  gpus_have_changed_ = true;
  return true;
}

void Admission::on_reconfigured() {
  for (const PlaceInLine& place : gpus_.waiting()) {
    gpus_.stop_waiting(place);
    due_.insert(place);
  }
  gpus_have_changed_ = true;
}

std::optional<Admission::Decisions> Admission::decide() {
  if (!std::exchange(gpus_have_changed_, false) && changed_lines_.empty()) return std::nullopt;
  for (const std::string& queue : std::exchange(changed_lines_, {})) fill_front(queue);
  Decisions decisions;
  for (const PlaceInLine& place : std::exchange(due_, {})) {
    const Group& group = groups_.get(place.group);
    const std::uint32_t wanted = group.run.placement->wanted_gpus;
    if (wanted == 0) {
      admit(group);
      decisions.admitted.push_back(place.group);
      continue;
    }
    const TaskSpec& spec = *first_with_gpus(group);
    GpuPool::Request request = gpu_request(group, spec, wanted);
    const std::size_t have = request.from.size();
    if (wanted <= have) {
      gpus_.start_waiting(place, std::move(request));
      continue;
    }
    // The daemon had more GPUs when the group was submitted.
    decisions.failed.push_back({.group = place.group,
                                .cause = {.kind = CauseKind::spawn,
                                          .exit_code = 126,
                                          .message = never_fits(group, spec, wanted, have)},
                                .at = context_.time()});
  }
  while (auto next = gpus_.find_next()) {
    const Group& group = groups_.get(next->first);
    gpus_.take(group.id(), next->second);
    group.run.placement.edit().gpus = std::move(next->second);
    admit(group);
    decisions.admitted.push_back(group.id());
  }
  return decisions;
}

}  // namespace tether::core

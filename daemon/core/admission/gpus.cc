// How many GPUs a group needs, and the decisions that depend on which are free.

#include <fmt/format.h>

#include <algorithm>

#include "daemon/core/admission/admission.h"

namespace tether::core {
namespace {

std::string never_fits(std::uint64_t wanted, std::size_t have) {
  return fmt::format(
      "the group needs {} GPU{} at once, and this daemon has {}; `gpus` in tetherd.toml lists the "
      "devices, which otherwise come from the NVIDIA driver",
      wanted, wanted > 1 ? "s" : "", have == 0 ? "none" : fmt::to_string(have));
}

}  // namespace

std::uint32_t Admission::plan_gpus(TaskSpec& spec, std::uint32_t max_parallel,
                                   std::uint32_t planned) const {
  if (spec.gpus == 0) return 0;
  const std::uint64_t have = context_.settings().gpus.size();
  std::uint64_t shares = spec.count();
  if (spec.is_batch()) {
    // Items take turns, so a batch makes do with what there is.
    if (max_parallel > 0) shares = std::min<std::uint64_t>(shares, max_parallel);
    const std::uint64_t left = have - std::min<std::uint64_t>(have, planned);
    shares = std::clamp<std::uint64_t>(left / spec.gpus, 1, shares);
  }
  const std::uint64_t wanted = planned + shares * spec.gpus;
  if (wanted > have) throw Refusal{Refusal::Code::over_limit, never_fits(wanted, have)};
  spec.first_gpu = planned;
  spec.gpu_shares = static_cast<std::uint32_t>(shares);
  return spec.gpu_shares * spec.gpus;
}

void Admission::add_gpus(const Group& group, std::uint32_t count) {
  Placement& placement = group.run.placement.edit();
  if (group.run.state != GroupState::queued) {
    const auto taken = gpus_.try_to_take(context_.settings().gpus, count);
    if (!taken) {
      throw Refusal{Refusal::Code::over_limit,
                    "too few GPUs are free now, and a task that is added cannot wait for them; "
                    "submit it as a group of its own"};
    }
    placement.gpus.insert(placement.gpus.end(), taken->begin(), taken->end());
  }
  placement.wanted_gpus += count;
  if (due_now_.erase(place_of(group)) > 0) mark_due(place_of(group));
}

std::optional<std::uint32_t> Admission::free_gpu_share(const Group& group, TaskIndex task) const {
  const TaskSpec& spec = group.spec_of(task);
  const TaskRange peers = group.tasks_of(group.spec_index(task));
  // An item takes any share that no other item runs on. Any other task has one of its own.
  std::vector<bool> is_free(spec.gpu_shares, spec.is_batch());
  if (spec.is_batch()) {
    std::for_each(group.active.lower_bound(peers.begin), group.active.lower_bound(peers.end),
                  [&](TaskIndex peer) { is_free[*group.attempt(peer).gpu_share] = false; });
  } else {
    is_free[task - peers.begin] = true;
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
  Places due = std::exchange(due_for_gpus_, {});
  due.merge(std::exchange(due_now_, {}));
  for (const PlaceInLine& place : due) mark_due(place);
  gpus_have_changed_ = true;
}

std::optional<Admission::Decisions> Admission::decide() {
  if (!std::exchange(gpus_have_changed_, false) && changed_lines_.empty()) return std::nullopt;
  for (const std::string& queue : std::exchange(changed_lines_, {})) fill_front(queue);
  const std::vector<std::string>& all_gpus = context_.settings().gpus;
  Decisions decisions;
  for (const PlaceInLine& place : std::exchange(due_now_, {})) {
    const Group& group = groups_.get(place.group);
    const std::uint32_t wanted = group.run.placement->wanted_gpus;
    if (wanted == 0) {
      admit(group);
      decisions.admitted.push_back(place.group);
      continue;
    }
    // The daemon had more GPUs when the group was submitted.
    decisions.failed.push_back({.group = place.group,
                                .cause = {.kind = CauseKind::spawn,
                                          .exit_code = 126,
                                          .message = never_fits(wanted, all_gpus.size())},
                                .at = context_.time()});
  }
  // Nobody passes a group that waits for GPUs, or small requests would starve a big one.
  while (!due_for_gpus_.empty()) {
    const Group& group = groups_.get(due_for_gpus_.begin()->group);
    auto taken = gpus_.try_to_take(all_gpus, group.run.placement->wanted_gpus);
    if (!taken) break;
    group.run.placement.edit().gpus = std::move(*taken);
    admit(group);
    decisions.admitted.push_back(group.id());
  }
  return decisions;
}

}  // namespace tether::core

// The queues, and the order in which groups start. gpus.cc has the rest.

#include "daemon/core/admission/admission.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "daemon/core/rules/validate.h"

namespace tether::core {
namespace {

constexpr std::size_t kMostQueues = 1000;
// Timers run on the monotonic clock, which misses a suspension and a setting of the wall clock. So
// a group that waits for a time looks at the wall clock this often.
constexpr Duration kClockCheck = std::chrono::minutes{1};

// Such a queue can be deleted with nothing lost, since its next use makes the same one again.
bool is_unused(const std::pair<const std::string, Queue>& entry) {
  const Queue& queue = entry.second;
  return queue.are_first() && queue.running + queue.queued == 0;
}

}  // namespace

void Admission::restore_queues(const std::map<std::string, QueueSettings>& queues) {
  for (const auto& [name, settings] : queues) queues_[name] = {settings};
}

void Admission::check_queue(const std::string& name, std::uint32_t account) const {
  validate_name("queue", name);
  // Half are kept for the admins, so that no user can use them all up.
  const std::size_t most = account == 0 ? kMostQueues : kMostQueues / 2;
  if (!name.empty() && !queues_.contains(name) && queues_.size() >= most &&
      std::ranges::none_of(queues_, is_unused)) {
    throw Refusal{Refusal::Code::over_limit,
                  fmt::format("there are {} queues, which is the limit; use one of them", most)};
  }
}

void Admission::set_queue(const SetQueue& request) {
  if (request.name.empty()) throw Refusal{Refusal::Code::invalid, "a queue's name cannot be empty"};
  check_queue(request.name, 0);
  if (request.slots == 0U) {
    throw Refusal{Refusal::Code::invalid,
                  "slots: must be at least 1; to start no group, pause the queue"};
  }
  Queue& queue = queue_named(request.name);
  queue.slots = request.slots.value_or(queue.slots);
  queue.paused = request.paused.value_or(queue.paused);
  const Line& line = lines_[request.name];
  for (const Places* places : {&line.front, &line.rest}) {
    for (const PlaceInLine& place : *places) {
      groups_.get(place.group).run.placement.edit().queue_is_paused = queue.paused;
    }
  }
  context_.save_queue(request.name, queue);
  context_.require_sync();
  changed_lines_.insert(request.name);
}

void Admission::remove_queue(const std::string& name) {
  const Queue& queue = find_queue(queues_, name);
  if (const std::uint32_t live = queue.running + queue.queued; live > 0) {
    throw Refusal{
        Refusal::Code::wrong_state,
        fmt::format("cannot remove queue {}: it has {} live group{}; `tether interrupt "
                    "--queue` ends {}",
                    common::in_quotes(name), live, live > 1 ? "s" : "", live > 1 ? "them" : "it")};
  }
  forget_queue(name);
  context_.require_sync();
}

void Admission::forget_queue(const std::string& name) {
  context_.save_queue(name, std::nullopt);
  lines_.erase(name);
  changed_lines_.erase(name);
  queues_.erase(queues_.find(name));
}

Queue& Admission::queue_named(const std::string& name) {
  if (queues_.size() >= kMostQueues / 2 && !queues_.contains(name)) {
    if (const auto unused = std::ranges::find_if(queues_, is_unused); unused != queues_.end()) {
      forget_queue(unused->first);
    }
  }
  const auto [queue, is_new] = queues_.try_emplace(name);
  if (is_new) context_.save_queue(name, QueueSettings{});
  return queue->second;
}

Queue* Admission::queue_of(const Group& group) {
  const std::string& name = group.run.placement->queue;
  return name.empty() ? nullptr : &queue_named(name);
}

PlaceInLine Admission::place_of(const Group& group) {
  return {-std::int64_t{group.run.placement->priority}, group.id()};
}

void Admission::enroll(const Group& group) {
  const Placement& placement = *group.run.placement;
  Queue* queue = queue_of(group);
  gpus_.take(group.id(), placement.gpus);
  if (placement.holds_slot) ++queue->running;
  if (group.run.state != GroupState::queued) return;
  if (queue != nullptr) ++queue->queued;
  for (const GroupId other : placement.awaited) followers_[other].insert(group.id());
  review_start_time(group);
  join_line_if_free(group);
}

void Admission::on_start_timer(const Group& group) {
  review_start_time(group);
  join_line_if_free(group);
}

void Admission::review_start_time(const Group& group) {
  const std::optional<WallTime> start_at = group.run.placement->start_at;
  if (!start_at) return;
  if (const Duration left = *start_at - context_.wall(); left > Duration{}) {
    return context_.set_timer({group.id(), TimerKind::start},
                              context_.time() + std::min(left, kClockCheck));
  }
  group.run.placement.edit().start_at.reset();
  context_.save(group);
}

void Admission::join_line_if_free(const Group& group) {
  Placement& placement = group.run.placement.edit();
  if (placement.start_at || !placement.awaited.empty()) return;
  const Queue* queue = queue_of(group);
  placement.queue_is_paused = queue != nullptr && queue->paused;
  lines_[placement.queue].rest.insert(place_of(group));
  changed_lines_.insert(placement.queue);
}

void Admission::withdraw(const Group& group) {
  context_.set_timer({group.id(), TimerKind::start}, std::nullopt);
  if (Queue* queue = queue_of(group)) --queue->queued;
  Line& line = lines_[group.run.placement->queue];
  line.front.erase(place_of(group));
  line.rest.erase(place_of(group));
  unmark_due(place_of(group));
  changed_lines_.insert(group.run.placement->queue);
}

std::vector<Failure> Admission::release(const Group& group) {
  Placement& placement = group.run.placement.edit();
  if (std::exchange(placement.holds_slot, false)) {
    --queue_of(group)->running;
    changed_lines_.insert(placement.queue);
  }
  if (gpus_.give_back(group.id())) gpus_have_changed_ = true;

  std::vector<Failure> failures;
  const auto followers = followers_.extract(group.id());
  if (!followers) return failures;
  for (const GroupId id : followers.mapped()) {
    const Group* follower = groups_.find(id);
    if (follower == nullptr || follower->run.state != GroupState::queued) continue;
    if (group.run.state != GroupState::succeeded) {
      failures.push_back(failure_after(id, {group.id(), group.run.state}));
      continue;
    }
    std::erase(follower->run.placement.edit().awaited, group.id());
    context_.save(*follower);
    join_line_if_free(*follower);
  }
  return failures;
}

Failure Admission::failure_after(GroupId group, const Prerequisite& prerequisite) const {
  const char* how = prerequisite.state == GroupState::failed ? "failed" : "was interrupted";
  return {.group = group,
          .cause = {.kind = CauseKind::dependency,
                    .message = fmt::format("it was to come after group {}, which {}",
                                           number(prerequisite.id), how)},
          .at = context_.time()};
}

// Makes the line's front its first groups again, as many as the queue has free slots.
void Admission::fill_front(const std::string& queue) {
  std::size_t free_slots = SIZE_MAX;
  if (!queue.empty()) {
    const Queue& state = queues_.at(queue);
    free_slots = state.paused ? 0 : state.slots - std::min(state.slots, state.running);
  }
  auto& [front, rest] = lines_[queue];
  for (;;) {
    const bool is_overtaken = !front.empty() && !rest.empty() && *rest.begin() < *front.rbegin();
    if (front.size() < free_slots && !rest.empty()) {
      due_.insert(*rest.begin());
      front.insert(rest.extract(rest.begin()));
    } else if (front.size() > free_slots || is_overtaken) {
      unmark_due(*front.rbegin());
      rest.insert(front.extract(*front.rbegin()));
    } else {
      return;
    }
  }
}

// False if it was not due.
bool Admission::unmark_due(PlaceInLine place) {
  return due_.erase(place) > 0 || gpus_.stop_waiting(place);
}

void Admission::admit(const Group& group) {
  withdraw(group);
  Queue* queue = queue_of(group);
  if (queue != nullptr) ++queue->running;
  group.run.placement.edit().holds_slot = queue != nullptr;
}

}  // namespace tether::core

#include "daemon/core/queues.h"

#include <algorithm>

#include "common/text.h"
#include "daemon/core/failures.h"
#include "daemon/core/resources.h"
#include "daemon/core/stopping.h"
#include "daemon/core/validate.h"

namespace tether::core {
namespace {

using Code = Refusal::Code;

constexpr std::size_t kMostQueues = 1000;

Turn turn_of(const Group& group) { return {-std::int64_t{group.run.priority}, group.id()}; }

// Nothing would be lost with it: its next use makes it again.
bool is_unused(const std::pair<const std::string, Queue>& entry) {
  const Queue& queue = entry.second;
  return queue.slots == 1 && !queue.paused && queue.running + queue.queued == 0;
}

Queue& queue_named(State& state, const std::string& name) {
  if (state.queues.size() >= kMostQueues / 2 && !state.queues.contains(name)) {
    if (const auto unused = std::ranges::find_if(state.queues, is_unused);
        unused != state.queues.end()) {
      state.changes.queues[unused->first] = std::nullopt;
      state.queues.erase(unused);
    }
  }
  const auto [queue, is_new] = state.queues.try_emplace(name);
  if (is_new) state.changes.queues[name] = QueueSettings{};
  return queue->second;
}

Queue* queue_of(State& state, const Group& group) {
  return group.run.queue.empty() ? nullptr : &queue_named(state, group.run.queue);
}

std::set<Turn>& line_of(State& state, const Group& group) {
  Queue* queue = queue_of(state, group);
  return queue != nullptr ? queue->line : state.unqueued_line;
}

void join_line(State& state, Group& group) {
  const Queue* queue = queue_of(state, group);
  group.run.queue_is_paused = queue != nullptr && queue->paused;
  line_of(state, group).insert(turn_of(group));
  state.may_admit = true;
}

bool is_haunted(const State& state, const std::string& device) {
  return std::any_of(state.haunted_gpus.begin(), state.haunted_gpus.end(), [&](const auto& held) {
    return std::count(held.second.begin(), held.second.end(), device) > 0;
  });
}

// False, with nothing taken, if fewer are free.
bool try_to_take(State& state, Group& group, std::size_t count) {
  std::vector<std::string> free;
  for (const std::string& device : state.settings.gpus) {
    if (free.size() < count && !state.taken_gpus.contains(device) && !is_haunted(state, device)) {
      free.push_back(device);
    }
  }
  if (free.size() < count) return false;
  state.taken_gpus.insert(free.begin(), free.end());
  group.run.gpus.insert(group.run.gpus.end(), free.begin(), free.end());
  return true;
}

std::string never_fits(const State& state, std::uint64_t wanted) {
  const std::size_t have = state.settings.gpus.size();
  return "the group needs " + std::to_string(wanted) + (wanted > 1 ? " GPUs" : " GPU") +
         " at once, and this daemon has " + (have == 0 ? "none" : std::to_string(have)) +
         "; `gpus` in tetherd.toml lists the devices, which otherwise come from the NVIDIA driver";
}

}  // namespace

void check_queue(const State& state, const std::string& name, std::uint32_t account) {
  validate_name("queue", name);
  // Half are kept back, so that no user can leave the admins without.
  const std::size_t most = account == 0 ? kMostQueues : kMostQueues / 2;
  if (!name.empty() && !state.queues.contains(name) && state.queues.size() >= most &&
      std::ranges::none_of(state.queues, is_unused)) {
    throw Refusal{Code::over_limit, "there are " + std::to_string(most) +
                                        " queues, which is the limit; use one of them"};
  }
}

void set_queue(State& state, const SetQueue& request) {
  if (request.name.empty()) throw Refusal{Code::invalid, "a queue's name cannot be empty"};
  check_queue(state, request.name, 0);
  if (request.slots == 0U) {
    throw Refusal{Code::invalid, "slots: must be at least 1; to start no group, pause the queue"};
  }
  Queue& queue = queue_named(state, request.name);
  queue.slots = request.slots.value_or(queue.slots);
  queue.paused = request.paused.value_or(queue.paused);
  for (const Turn& turn : queue.line) state.group(turn.group).run.queue_is_paused = queue.paused;
  state.changes.queues[request.name] = QueueSettings{queue.slots, queue.paused};
  state.changes.needs_sync = true;
  state.may_admit = true;
}

std::uint32_t plan_gpus(const State& state, const Group& group, TaskSpec& spec) {
  if (spec.gpus == 0) return 0;
  const std::uint64_t have = state.settings.gpus.size();
  std::uint64_t shares = spec.count();
  if (spec.is_batch()) {
    // Items take turns, so a batch makes do with what there is.
    if (group.spec.max_parallel > 0)
      shares = std::min<std::uint64_t>(shares, group.spec.max_parallel);
    const std::uint64_t left = have - std::min<std::uint64_t>(have, group.run.wanted_gpus);
    shares = std::clamp<std::uint64_t>(left / spec.gpus, 1, shares);
  }
  const std::uint64_t wanted = group.run.wanted_gpus + shares * spec.gpus;
  if (wanted > have) throw Refusal{Code::over_limit, never_fits(state, wanted)};
  spec.first_gpu = group.run.wanted_gpus;
  spec.gpu_shares = static_cast<std::uint32_t>(shares);
  return spec.gpu_shares * spec.gpus;
}

void take_gpus(State& state, Group& group, std::uint32_t count) {
  if (try_to_take(state, group, count)) return;
  throw Refusal{Code::over_limit,
                "too few GPUs are free now, and a task that is added cannot wait "
                "for them; submit it as a group of its own"};
}

bool assign_gpus(const State& state, Group& group, TaskIndex task) {
  const TaskSpec& spec = group.spec_of(task);
  if (spec.gpus == 0) return true;
  const TaskRange peers = group.tasks_of(group.spec_index(task));
  std::vector<bool> is_free(spec.gpu_shares, spec.is_batch());
  if (spec.is_batch()) {
    std::for_each(group.active.lower_bound(peers.begin), group.active.lower_bound(peers.end),
                  [&](TaskIndex peer) { is_free[*group.tasks[peer].gpu_share] = false; });
  } else {
    is_free[task - peers.begin] = true;
  }
  for (std::uint32_t share = 0; share < spec.gpu_shares; ++share) {
    if (!is_free[share]) continue;
    const std::vector<std::string> devices = group.gpus_of(spec, share, 1);
    if (std::none_of(devices.begin(), devices.end(),
                     [&](const std::string& device) { return is_haunted(state, device); })) {
      group.tasks[task].gpu_share = share;
      return true;
    }
  }
  return false;
}

void enroll(State& state, Group& group) {
  const GroupRun& run = group.run;
  Queue* queue = queue_of(state, group);
  state.taken_gpus.insert(run.gpus.begin(), run.gpus.end());
  if (run.holds_slot) ++queue->running;
  if (run.state != GroupState::queued) return;
  if (queue != nullptr) ++queue->queued;
  for (const GroupId other : run.awaited) state.followers[other].insert(group.id());
  if (run.awaited.empty() && !run.starts_at_once()) join_line(state, group);
}

void leave_line(State& state, Group& group) {
  if (Queue* queue = queue_of(state, group)) --queue->queued;
  if (line_of(state, group).erase(turn_of(group)) > 0) state.may_admit = true;
}

void vacate(State& state, Group& group) {
  GroupRun& run = group.run;
  if (run.holds_slot || !run.gpus.empty()) state.may_admit = true;
  if (std::exchange(run.holds_slot, false)) --queue_of(state, group)->running;
  for (const std::string& device : run.gpus) state.taken_gpus.erase(device);
  const auto followers = state.followers.extract(group.id());
  if (!followers) return;
  for (const GroupId id : followers.mapped()) {
    Group* follower = state.find(id);
    if (follower == nullptr || follower->run.state != GroupState::queued) continue;
    if (run.state != GroupState::succeeded) {
      give_up_on(state, *follower, {group.id(), run.state});
      continue;
    }
    std::erase(follower->run.awaited, group.id());
    state.touch(*follower);
    if (follower->run.awaited.empty()) join_line(state, *follower);
  }
}

void give_up_on(State& state, Group& group, const Prerequisite& prerequisite) {
  const bool failed = prerequisite.state == GroupState::failed;
  fail_group(state, group,
             {.kind = CauseKind::dependency,
              .message = "it was to come after group " + std::to_string(number(prerequisite.id)) +
                         (failed ? ", which failed" : ", which was interrupted")},
             state.now.time);
}

void admit_groups(State& state) {
  std::set<Turn> due = state.unqueued_line;
  for (const auto& [name, queue] : state.queues) {
    std::uint32_t taken = queue.running;
    for (auto turn = queue.line.begin();
         turn != queue.line.end() && !queue.paused && taken++ < queue.slots; ++turn) {
      due.insert(*turn);
    }
  }
  // Nobody passes a group that waits for GPUs, or small requests would starve a big one.
  bool gpus_are_awaited = false;
  for (const Turn& turn : due) {
    Group& group = state.group(turn.group);
    const std::uint32_t wanted = group.run.wanted_gpus;
    if (wanted > state.settings.gpus.size()) {  // The daemon before this one had more.
      fail_group(state, group,
                 {.kind = CauseKind::spawn, .exit_code = 126, .message = never_fits(state, wanted)},
                 state.now.time);
    } else if (wanted > 0 && (gpus_are_awaited || !try_to_take(state, group, wanted))) {
      gpus_are_awaited = true;
    } else {
      start_group(state, group);
    }
  }
}

void start_group(State& state, Group& group) {
  GroupRun& run = group.run;
  leave_line(state, group);
  if (Queue* queue = queue_of(state, group)) ++queue->running;
  run.holds_slot = !run.queue.empty();
  // Or it could run a second time after a loss of power.
  if (!run.owner && !group.has_opener) state.changes.needs_sync = true;
  run.started_at = state.now.wall;
  if (group.spec.timeout) run.deadline = state.now.time + *group.spec.timeout;
  state.set_state(group, GroupState::running);
  state.log(group, "group_started");
  add_declared_cleanups(state, group);
}

}  // namespace tether::core

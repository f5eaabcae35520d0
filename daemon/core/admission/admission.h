// Admission decides when a queued group may start: after the groups that it comes after and its
// start time, with a slot in its queue, and with its GPUs. It owns the queues, the GPUs and each
// group's Placement.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/core/admission/gpu_pool.h"
#include "daemon/core/context/context.h"
#include "daemon/core/context/groups.h"
#include "daemon/core/model/events.h"

namespace tether::core {

class Admission {
 public:
  struct Decisions {
    std::vector<GroupId> admitted;  // They have their slots and GPUs, and are to be started.
    std::vector<Failure> failed;    // They can never start.
  };

  Admission(Context& context, const Groups& groups) : context_(context), groups_(groups) {}

  const std::map<std::string, Queue>& queues() const { return queues_; }
  void restore_queues(const std::map<std::string, QueueSettings>& queues);
  void set_queue(const SetQueue& request);
  // Throws Refusal if there is none such, or if it has a live group.
  void remove_queue(const std::string& name);
  // Throws Refusal unless the account can put a group in that queue.
  void check_queue(const std::string& name, std::uint32_t account) const;

  // Works out how many devices the spec's tasks need at once, and notes in the spec where they are
  // in the group's list, which has `planned` so far. Throws Refusal if there can never be so many.
  std::uint32_t plan_gpus(const Group& group, TaskSpec& spec, std::uint32_t planned) const;
  // For a task that is added, before the group has it. Throws Refusal if the group has started and
  // they are not free now.
  void add_gpus(const Group& group, const TaskSpec& spec, std::uint32_t count);
  // For a task with GPUs that is about to start. Nothing if no share is free yet.
  std::optional<std::uint32_t> free_gpu_share(const Group& group, TaskIndex task) const;
  void hold_gpus_for_unkillable(const Group& group, TaskIndex task);
  // False if the attempt held none in that way.
  bool release_gpus_from_unkillable(const AttemptKey& key);
  // The settings may have another list of GPUs.
  void on_reconfigured();

  // For a task that could start but for its group's `min_free_memory`. If this is true it must
  // start. If not, the group is revisited when it may.
  bool claim_memory(const Group& group, TaskIndex task);
  // A failure if there can never be enough.
  std::optional<Failure> on_memory_read(const MemoryRead& read);

  // For a new group, or one that a new daemon has restored.
  void enroll(const Group& group);
  void on_start_timer(const Group& group);
  // For a queued group that will not start after all.
  void withdraw(const Group& group);
  // For a group that has ended: frees its slot and its GPUs. Returns the failures of the groups
  // that were to come after it, if it did not succeed.
  std::vector<Failure> release(const Group& group);
  // The failure of a group whose prerequisite did not succeed.
  Failure failure_after(GroupId group, const Prerequisite& prerequisite) const;

  // Nothing if nothing has changed since the last call. The time that it takes grows with the
  // number of decisions, and not with the number of groups that go on waiting.
  std::optional<Decisions> decide();

 private:
  using Places = std::set<PlaceInLine>;
  // The groups of one queue that wait for no other group, and for no time.
  struct Line {
    Places front;  // The first of them, as many as the queue has free slots.
    Places rest;
  };

  static PlaceInLine place_of(const Group& group);
  Queue& queue_named(const std::string& name);
  Queue* queue_of(const Group& group);
  void forget_queue(const std::string& name);
  void review_start_time(const Group& group);
  void join_line_if_free(const Group& group);
  void fill_front(const std::string& queue);
  GpuPool::Request gpu_request(const Group& group, const TaskSpec& spec, std::size_t count) const;
  bool unmark_due(PlaceInLine place);
  void admit(const Group& group);

  Context& context_;
  const Groups& groups_;
  std::map<std::string, Queue> queues_;
  std::map<std::string, Line> lines_;  // Groups with no queue are under "", with endless slots.
  std::set<std::string> changed_lines_;
  // Each group at the front of a line is here, or else waits in `gpus_`.
  Places due_;
  std::map<GroupId, std::set<GroupId>> followers_;  // The groups that come after each.
  GpuPool gpus_;
  bool gpus_have_changed_ = false;
};

}  // namespace tether::core

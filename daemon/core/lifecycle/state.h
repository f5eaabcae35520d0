// What the files of the lifecycle share, and the only ways in which a group or a task changes
// state.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "daemon/core/context/helper_jobs.h"
#include "daemon/core/lifecycle/lifecycle.h"

namespace tether::core {

struct Lifecycle::State {
  Context& context;
  Groups& groups;
  Admission& admission;
  Members& members;
  Resources& resources;
  Watchdog& watchdog;

  std::uint64_t next_group = 1;
  std::size_t live_groups = 0;
  std::map<std::uint32_t, Load> loads;  // Of the live groups, by account.
  std::set<int> ports;
  std::set<GroupId> awaiting_ports;
  std::map<GroupId, std::vector<int>> stale_ports;  // Of each group's last attempt.
  bool is_shutting_down = false;
  Time took_over_at;

  Time now() const { return context.time(); }

  Group& insert(Group group);
  // Adds a group to its account's load, or with -1 takes it off.
  void weigh(const Group& group, int sign);
  // Frees the ports that the group had in its last attempt.
  void free_stale_ports(GroupId id);

  // To be called after a change. The group is then saved, and advanced before the step ends.
  void touch(const Group& group) { context.save(group); }
  void touch(Group& group, TaskIndex task);

  void set_state(Group& group, GroupState state);
  void set_state(Group& group, TaskIndex task, TaskState state);

  // Make the timers agree with the state of the group, or of the task.
  void arm(const Group& group);
  void arm(const Group& group, TaskIndex task);

  JobRunner probe_of(Group& group, TaskIndex task);
  JobRunner report_of(Group& group);
};

using State = Lifecycle::State;

}  // namespace tether::core

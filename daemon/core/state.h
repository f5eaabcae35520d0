// The core's insides: its state, and the few ways in which that is changed.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "daemon/core/changes.h"
#include "daemon/core/effects.h"
#include "daemon/core/group.h"
#include "daemon/core/settings.h"
#include "daemon/core/timers.h"

namespace tether::core {

// Which of a group's rows the store does not have yet. Its GroupRun is always among them.
struct Unsaved {
  bool spec = false;
  std::set<std::size_t> task_specs;
  std::set<TaskIndex> tasks;
  std::set<ResourceId> resources;
};

struct State {
  Settings settings;
  std::map<GroupId, Group> groups;
  std::map<std::string, GroupId> by_name;  // The newest.
  std::map<std::string, GroupId> by_request;
  std::set<int> ports;
  std::size_t live_groups = 0;
  Counters counters;
  Counters saved_counters;
  Timers timers;
  bool recovering = false;  // Nothing new starts until all that happened meanwhile is known.
  bool shutting_down = false;

  std::map<GroupId, Unsaved> unsaved;
  Changes changes;  // All but `groups`, which is made from `unsaved`.

  // Of the step under way.
  Now now;
  std::vector<Effect> effects;
  std::set<GroupId> to_advance;

  Group* find(GroupId id);
  Group* find(const Target& target);
  Group& insert(Group group);
  void erase(GroupId id);

  // Call these after a change. The group is then saved, and advanced before the step ends.
  Unsaved& touch(const Group& group);
  void touch(const Group& group, TaskIndex task);
  void touch(const Group& group, const Resource& resource);

  // The only places where a state changes.
  void set_state(Group& group, GroupState state);
  void set_state(Group& group, TaskIndex task, TaskState state);

  void log(const Group& group, std::string type, std::string message = "");
  void log(const Group& group, TaskIndex task, std::string type, std::string message = "");

  // Make the timers agree with the group's or the task's state.
  void arm(const Group& group);
  void arm(const Group& group, TaskIndex task);
};

// "group 7", for messages.
std::string label(const Group& group);

}  // namespace tether::core

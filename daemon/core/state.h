// The core's insides: its state, and the few ways in which that is changed.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "daemon/core/changes.h"
#include "daemon/core/effects.h"
#include "daemon/core/group.h"
#include "daemon/core/lock_table.h"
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
  std::map<std::pair<std::uint32_t, std::string>, GroupId> by_name;  // The newest.
  std::map<std::string, GroupId> by_request;
  std::set<int> ports;
  std::size_t live_groups = 0;
  std::map<std::uint32_t, Load> loads;  // By account.
  std::map<ResourceId, GroupId> resource_groups;

  std::map<MemberId, Member> members;
  std::map<std::string, MemberId> member_by_request;
  LockTable locks;
  std::uint64_t next_fence = 1;

  std::map<std::string, Queue> queues;
  std::set<Turn> unqueued_line;                    // Groups that wait for GPUs alone.
  std::map<GroupId, std::set<GroupId>> followers;  // The groups that come after each.
  std::set<std::string> taken_gpus;
  std::map<AttemptKey, std::vector<std::string>> haunted_gpus;  // By what SIGKILL did not end.
  bool may_admit = false;  // Something has changed that could let a queued group start.

  Counters counters;
  Counters saved_counters;
  Timers timers;
  bool recovering = false;  // Nothing new starts until all that happened meanwhile is known.
  bool shutting_down = false;
  Time took_over_at;

  std::map<GroupId, Unsaved> unsaved;
  std::set<MemberId> unsaved_members;
  Changes changes;  // All but `groups` and `members`, which are made from those two.

  // Of the step under way.
  Now now;
  std::vector<Effect> effects;
  std::set<GroupId> to_advance;

  Group* find(GroupId id);
  Group* find(const Target& target);
  // These two throw Refusal if there is none.
  Group& group(GroupId id);
  Member& member(MemberId id);
  Group& insert(Group group);
  void erase(GroupId id);
  // Adds a group to its account's load, or with -1 takes it off.
  void weigh(const Group& group, int sign);
  // Throws Refusal unless the account has room for so much more.
  void check_load(std::uint32_t account, Load more);

  // Call these after a change. The group is then saved, and advanced before the step ends.
  Unsaved& touch(const Group& group);
  void touch(Group& group, TaskIndex task);
  void touch(const Group& group, const Resource& resource);
  void touch(const Member& member) { unsaved_members.insert(member.id); }

  // The only places where a state changes.
  void set_state(Group& group, GroupState state);
  void set_state(Group& group, TaskIndex task, TaskState state);

  void log(const Group& group, std::string type, std::string message = "");
  void log(const Group& group, TaskIndex task, std::string type, std::string message = "");

  void notice(const Group& group, std::string text);

  // Make the timers agree with the group's or the task's state.
  void arm(const Group& group);
  void arm(const Group& group, TaskIndex task);
};

}  // namespace tether::core

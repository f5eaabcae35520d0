// Resources keeps what must be cleaned up when a task or a group ends, and runs the clean-ups. It
// owns each group's list of resources.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "daemon/core/context/context.h"
#include "daemon/core/context/groups.h"
#include "daemon/core/context/helper_jobs.h"
#include "daemon/core/members/members.h"

namespace tether::core {

class Resources {
 public:
  // A resource whose clean-up has ended.
  struct Cleaned {
    GroupId group{};
    std::optional<TaskIndex> task;  // Its restart may have waited for this.
    std::string failure;            // In words. Empty if all went well.
  };

  Resources(Context& context, const Groups& groups, const Members& members)
      : context_(context), groups_(groups), members_(members) {}

  const Group* group_of(ResourceId id) const;

  Answer add(AddResource request);
  void add_scratch_folder(const Group& group);
  // Those of the group's spec that are not `known`.
  void add_declared_cleanups(const Group& group, const std::vector<ResourceSpec>& known = {});
  // The group's spec had the clean-ups `before`. Those that it has no more are withdrawn.
  void revise_declared_cleanups(const Group& group, const std::vector<ResourceSpec>& before);

  // Has a result only for a member's callback, which the member has run itself.
  std::optional<Cleaned> release(const ReleaseResource& request);
  // Each cleans up the next resource, newest first, and is true once none is left. The first is for
  // all of the group's, or with `for_restart` those of its attempt. The second is for one task's.
  bool release_all(const Group& group, bool for_restart);
  bool release_all_of(const Group& group, TaskIndex task);
  // For a member that leaves its group, which withdraws the callbacks that it has not reported on.
  void withdraw_callbacks(const Group& group, MemberId member);
  // For one that goes in any other way. Its callbacks have failed, but that fails no group.
  void abandon_callbacks(const Group& group, MemberId member);

  std::optional<Cleaned> on_cleanup_report(const Group& group, const AttemptReport& report);
  std::optional<Cleaned> on_cleanup_overdue(const Group& group, ResourceId id);

  // Kills the clean-ups of a group that is about to be forgotten.
  void call_off(const Group& group);
  // For a group that leaves the core.
  void forget(const Group& group);

  // For a new daemon. After a reboot, the clean-ups that were running are run again.
  void restore(const Group& group, bool rebooted);
  void restore(const Counters& counters) { next_id_ = counters.resource; }
  void write_counters(Counters& counters) const { counters.resource = next_id_; }

 private:
  JobRunner cleanup_of(const Group& group, Resource& resource);
  void index(const Group& group, const Resource& resource);
  ResourceId insert(const Group& group, Resource resource);
  bool clean_up(const Group& group, Resource& resource);
  void end_callbacks(const Group& group, MemberId member, const std::string& error);
  Cleaned end(const Group& group, Resource& resource, const std::string& error,
              ResourceState if_well = ResourceState::released);

  Context& context_;
  const Groups& groups_;
  const Members& members_;
  std::map<ResourceId, GroupId> group_by_resource_;
  std::set<std::pair<MemberId, ResourceId>> callbacks_;  // Those that have not ended.
  std::uint64_t next_id_ = 1;
};

}  // namespace tether::core

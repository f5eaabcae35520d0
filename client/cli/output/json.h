// All that --json prints. Each function returns one line of valid UTF-8, with its newline.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "client/cli/output/finding.h"
#include "client/cli/output/line_shaper.h"
#include "client/cli/output/log_report.h"
#include "tether/lock.h"
#include "tether/profile.h"
#include "tether/queue.h"
#include "tether/revision.h"
#include "tether/stacks.h"
#include "tether/status.h"

namespace tether::cli {

struct GroupResource {
  GroupId group = 0;
  ResourceStatus resource;
};

// The object of one group, in pieces, so that its tasks need not all be in memory.
class GroupJson {
 public:
  // The text for the next of Group::status_in_pages(). The first page gives all but the tasks.
  std::string add(const GroupStatus& page);
  // The rest, and the same with the key `stacks`.
  std::string finish() const;
  std::string finish(const std::vector<Stacks>& stored) const;

 private:
  std::string closing_;
  bool has_task_ = false;
};

std::string group_json(const GroupStatus& group);
// An array of objects without the keys `tasks` and `resources`.
std::string groups_json(const std::vector<GroupStatus>& groups);
// An array of objects with them.
std::string whole_groups_json(const std::vector<GroupStatus>& groups);
std::string why_json(const LogReport& report);
std::string stacks_json(const Stacks& stacks);
std::string stacks_json(const std::vector<Stacks>& stored);
std::string profile_json(const Profile& profile);
std::string event_json(const Event& event);
std::string line_json(const Line& line);
std::string resource_json(const GroupResource& resource);
std::string resources_json(const std::vector<GroupResource>& resources);
std::string locks_json(const std::vector<LockStatus>& locks);
std::string grant_json(std::string_view name, LockMode mode, std::uint64_t fence);
std::string daemon_json(const DaemonStatus& daemon);
std::string no_daemon_json(std::string_view address);
std::string findings_json(const std::vector<Finding>& findings);
std::string queue_json(const QueueStatus& queue);
std::string queues_json(const std::vector<QueueStatus>& queues);
std::string spec_json(const GroupSpec& group);
std::string plan_json(const Plan& plan);
std::string id_json(GroupId id);
std::string added_json(GroupId id, std::string_view task);
std::string stopped_json(bool stopped);

}  // namespace tether::cli

// Changes to a live group, and the wait until they have taken effect.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tether/status.h"

namespace tether {

enum class ChangeAction {
  unknown,  // From a newer daemon.
  start,    // The task is new, or was not running.
  restart,  // Its spec has changed.
  stop,     // It is removed.
  scale,    // The service gets more replicas or fewer. The others are not touched.
  update,   // Settings of the group as a whole change.
};

std::string_view to_string(ChangeAction action);

struct Change {
  std::string task{};  // The name of a TaskSpec. Empty for the group as a whole.
  ChangeAction action = ChangeAction::unknown;
  std::string reason{};  // For a person.
};

// What Client::apply or Target::scale has begun to do.
struct Plan {
  GroupId id = 0;          // 0 for a dry run that would start a group.
  bool submitted = false;  // No group of that name was live, so this is a new one.
  // What stops, dependents first, and then the rest, dependents last. Empty if nothing differs.
  std::vector<Change> changes{};
};

struct ApplyOptions {
  bool dry_run = false;      // Only check the spec and make the plan.
  bool keep_others = false;  // Leave the tasks that the spec lacks. Default: remove them.
};

// How Target::wait_ready has ended.
struct ReadyStatus {
  bool ready = false;
  std::optional<Cause> cause{};  // Why not, unless the group has succeeded.
  int exit_code = 0;             // What `tether run` exits with for that cause.
  GroupStatus group{};           // A summary.
};

}  // namespace tether

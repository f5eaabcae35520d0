// Tells when the services of a group are ready, or that it is no use to wait for them.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "daemon/core/model/group.h"

namespace tether::core {

class ReadyWait {
 public:
  struct Outcome {
    bool is_ready = false;
    std::optional<Cause> cause;
  };

  // For the services and setups that `task` names, or with no name all. Throws Refusal.
  ReadyWait(const Group& group, std::string task, Time now);

  // Nothing while the wait goes on. `changed` is the task that has just changed, if only one has.
  std::optional<Outcome> check(const Group& group, std::optional<TaskIndex> changed,
                               Time now) const;

 private:
  bool is_awaited(const Group& group, TaskIndex index) const;
  std::optional<Cause> reason_to_give_up(const Group& group, TaskIndex index, Time now) const;

  std::string task_;
  Time began_;
  std::set<TaskIndex> stopped_before_;  // A user had stopped these, so they are not waited for.
};

}  // namespace tether::core

#pragma once

#include <optional>
#include <string>

#include "daemon/core/model/group.h"

namespace tether::server {

// Tells when a target has ended: the group, or some of its tasks.
class Ending {
 public:
  // Throws core::Refusal if there is no such task.
  Ending(const core::Group& group, const std::string& task) {
    if (!task.empty()) tasks_ = group.select(task);
    next_ = tasks_ ? tasks_->begin : 0;
  }

  core::TaskRange tasks(const core::Group& group) const {
    return tasks_.value_or(group.select(""));
  }

  // This may be called after every change: it never looks again at a task that it saw had ended.
  bool is_reached(const core::Group& group) {
    if (!tasks_) return has_ended(group.run.state);
    while (next_ < tasks_->end && has_ended(group.tasks[next_].state)) ++next_;
    return next_ == tasks_->end;
  }

 private:
  std::optional<core::TaskRange> tasks_;
  core::TaskIndex next_;
};

}  // namespace tether::server

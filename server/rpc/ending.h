#pragma once

#include <optional>
#include <string>

#include "daemon/core/model/group.h"

namespace tether::server {

// Tells when a target has ended: the group, or some of its tasks.
class Ending {
 public:
  // Throws core::Refusal if there is no such task.
  Ending(const core::Group& group, std::string task)
      : task_(std::move(task)),
        tasks_(group.select(task_)),
        revision_(group.run.revisions.latest) {}

  // A revision may change which tasks have the name, and a batch may get more.
  const core::TaskSet& tasks(const core::Group& group) {
    if (task_.empty()) {
      if (tasks_.limit() != group.tasks.size()) tasks_ = group.select("");
    } else if (revision_ != group.run.revisions.latest) {
      revision_ = group.run.revisions.latest;
      tasks_ = group.find_tasks(task_).value_or(tasks_);
      next_ = 0;
    } else if (is_first_batch(group) && tasks_.size() != group.task_specs[0].count()) {
      tasks_ = group.tasks_of(0);
    }
    return tasks_;
  }

  // This may be called after every change: it never looks again at a task that it saw had ended.
  bool is_reached(const core::Group& group) {
    if (task_.empty()) return has_ended(group.run.state);
    for (const core::TaskRange range : tasks(group).ranges()) {
      for (next_ = std::max(next_, range.begin); next_ < range.end; ++next_) {
        if (!has_ended(group.tasks[next_].state)) return false;
      }
    }
    return !may_grow(group) || has_ended(group.run.state);
  }

  // Whether the target has a batch whose input is open, or was cut off.
  bool may_grow(const core::Group& group) const {
    return group.run.counts.may_grow && (task_.empty() || is_first_batch(group));
  }

 private:
  bool is_first_batch(const core::Group& group) const {
    const core::TaskSpec& first = group.task_specs[0];
    return first.is_batch() && first.name == task_ && !first.is_removed();
  }

  std::string task_;
  core::TaskSet tasks_;
  std::uint32_t revision_;
  core::TaskIndex next_ = 0;
};

}  // namespace tether::server

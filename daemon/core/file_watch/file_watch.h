// Finds out when the files that a task watches have changed. It owns the group's watchers, a helper
// job for each TaskSpec that has `watch`. It restarts nothing: it returns the changes.
#pragma once

#include <cstddef>
#include <vector>

#include "daemon/core/context/context.h"
#include "daemon/core/context/helper_jobs.h"

namespace tether::core {

class FileWatch {
 public:
  struct Found {
    std::size_t spec_index = 0;
    FileChange change;
  };

  explicit FileWatch(Context& context) : context_(context) {}

  // After any change to the group: starts, replaces and ends watchers, so that they agree with the
  // TaskSpecs that it now has. Returns each change once, at a time when tasks may be restarted.
  std::vector<Found> review(const Group& group);

  void on_report(const Group& group, const AttemptReport& report);
  void on_overdue(const Group& group, std::size_t index);
  // Kills the watchers of a group that is about to be forgotten.
  void call_off(const Group& group);
  void restore(const Group& group, bool rebooted);

 private:
  JobRunner job_of(const Group& group, std::size_t index);
  void enlist(const Group& group);
  void agree_with_spec(const Group& group, std::size_t index);
  void note_change(const Group& group, FileWatcher& watcher, const FileChange& change);
  void note_failure(const Group& group, FileWatcher& watcher, const std::string& error);

  Context& context_;
};

}  // namespace tether::core

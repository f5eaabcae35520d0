#include "server/rpc/output/hints.h"

#include <fmt/format.h>

#include <utility>

namespace tether::server {

LogHints::LogHints(const v1::ReadLogsRequest& request, const core::Group& group)
    : request_(request), label_(label(group)) {
  if (group.spec.join_streams && request.stream() != v1::OUTPUT_STREAM_UNSPECIFIED) {
    untold_.push_back(label_ +
                      " ran with stdout and stderr going to one place, so they cannot be told "
                      "apart, and both are shown");
  }
}

void LogHints::Tasks::add(const core::Group& group, core::TaskIndex index) {
  if (count++ == 0) first = group.task_name(index);
}

void LogHints::note_task(const core::Group& group, core::TaskIndex index) {
  const core::Task& task = group.tasks[index];
  if (request_.grouping() != v1::LOG_GROUPING_UNSPECIFIED && !request_.follow() &&
      !has_ended(task.state)) {
    unfinished_.add(group, index);
  } else if (task.attempt.number > 1 && request_.attempt() == 0 && !request_.all_attempts()) {
    if (restarted_.count == 0) attempt_ = task.attempt.number;
    restarted_.add(group, index);
  }
}

void LogHints::note_pruned(const std::string& task) {
  if (!request_.all_attempts() || std::exchange(has_told_of_pruning_, true)) return;
  untold_.push_back(
      fmt::format("some attempts of {} in {} have been removed: only a task's first and latest "
                  "are kept (see limits.log_size)",
                  task, label_));
}

std::string LogHints::earlier_attempts() const {
  if (restarted_.count > 1) {
    return fmt::format(
        "{} tasks of {} have earlier attempts, such as {}; --attempt all shows those too",
        restarted_.count, label_, restarted_.first);
  }
  return fmt::format("this is attempt {} of {} in {}; --attempt all shows the earlier {} too",
                     attempt_, restarted_.first, label_, attempt_ > 2 ? "attempts" : "attempt");
}

std::vector<std::string> LogHints::take() {
  if (!request_.hints()) return {};
  if (restarted_.count > 0) untold_.push_back(earlier_attempts());
  if (unfinished_.count == 1) {
    untold_.push_back(fmt::format("{} in {} has not ended, and is left out; --follow waits for it",
                                  unfinished_.first, label_));
  } else if (unfinished_.count > 1) {
    untold_.push_back(
        fmt::format("{} tasks of {} have not ended, and are left out; --follow waits for them",
                    unfinished_.count, label_));
  }
  restarted_.count = unfinished_.count = 0;
  return std::exchange(untold_, {});
}

}  // namespace tether::server

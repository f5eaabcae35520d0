#include "daemon/core/model/task.h"

#include <fmt/format.h>

#include <utility>

#include "common/signals.h"

namespace tether::core {

std::string_view name_of(TaskState state) {
  switch (state) {
    case TaskState::pending:
      return "pending";
    case TaskState::running:
      return "running";
    case TaskState::stopping:
      return "stopping";
    case TaskState::succeeded:
      return "succeeded";
    case TaskState::failed:
      return "failed";
    case TaskState::interrupted:
      return "interrupted";
    case TaskState::skipped:
      return "skipped";
    case TaskState::lost:
      return "lost";
  }
  return "unknown";
}

void TaskTable::resize(std::size_t count) {
  written_.resize(count);
  is_skipped_.resize(count);
}

const Task& TaskTable::operator[](TaskIndex index) const {
  static const Task pending;
  static const Task skipped{.state = TaskState::skipped, .standing = Standing::never_will};
  if (is_written(index)) return *written_[index];
  return is_skipped_[index] ? skipped : pending;
}

Task& TaskTable::operator[](TaskIndex index) {
  if (!is_written(index)) written_[index] = std::make_unique<Task>(std::as_const(*this)[index]);
  return *written_[index];
}

void TaskTable::skip(TaskIndex index) {
  is_skipped_[index] = true;
  if (is_written(index)) written_[index]->state = TaskState::skipped;
}

std::uint32_t& TaskCounts::of(TaskState state) {
  switch (state) {
    case TaskState::pending:
      return pending;
    case TaskState::running:
    case TaskState::stopping:
      return running;
    case TaskState::succeeded:
      return succeeded;
    case TaskState::interrupted:
      return interrupted;
    case TaskState::skipped:
      return skipped;
    case TaskState::failed:
    case TaskState::lost:
      break;
  }
  return failed;
}

std::string describe(const Exit& exit) {
  return exit.signal ? "killed by " + common::signal_name(*exit.signal)
                     : fmt::format("exited with code {}", exit.code.value_or(0));
}

TaskState TaskAttempt::outcome() const {
  if (failure) return failure->kind == CauseKind::lost ? TaskState::lost : TaskState::failed;
  if (!pid) return TaskState::skipped;
  return was_told() ? TaskState::interrupted : TaskState::succeeded;
}

}  // namespace tether::core

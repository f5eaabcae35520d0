#include "daemon/core/model/task.h"

#include <fmt/format.h>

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

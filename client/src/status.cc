#include "tether/status.h"

namespace tether {

std::string_view to_string(GroupState state) {
  switch (state) {
    case GroupState::unknown:
      break;
    case GroupState::queued:
      return "queued";
    case GroupState::running:
      return "running";
    case GroupState::paused:
      return "paused";
    case GroupState::stopping:
      return "stopping";
    case GroupState::succeeded:
      return "succeeded";
    case GroupState::failed:
      return "failed";
    case GroupState::interrupted:
      return "interrupted";
  }
  return "unknown";
}

std::string_view to_string(TaskState state) {
  switch (state) {
    case TaskState::unknown:
      break;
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

std::string_view to_string(TaskKind kind) {
  switch (kind) {
    case TaskKind::job:
      return "job";
    case TaskKind::service:
      return "service";
    case TaskKind::setup:
      return "setup";
  }
  return "unknown";
}

std::string_view to_string(CauseKind kind) {
  switch (kind) {
    case CauseKind::unknown:
      break;
    case CauseKind::exit:
      return "exit";
    case CauseKind::signal:
      return "signal";
    case CauseKind::oom:
      return "oom";
    case CauseKind::spawn:
      return "spawn";
    case CauseKind::early_exit:
      return "early_exit";
    case CauseKind::stall:
      return "stall";
    case CauseKind::timeout:
      return "timeout";
    case CauseKind::reported:
      return "reported";
    case CauseKind::cleanup:
      return "cleanup";
    case CauseKind::lost:
      return "lost";
    case CauseKind::dependency:
      return "dependency";
    case CauseKind::interrupt:
      return "interrupt";
  }
  return "unknown";
}

std::string_view to_string(ResourceKind kind) {
  switch (kind) {
    case ResourceKind::unknown:
      break;
    case ResourceKind::path:
      return "path";
    case ResourceKind::shm:
      return "shm";
    case ResourceKind::command:
      return "command";
    case ResourceKind::callback:
      return "callback";
  }
  return "unknown";
}

std::string_view to_string(ResourceState state) {
  switch (state) {
    case ResourceState::unknown:
      break;
    case ResourceState::held:
      return "held";
    case ResourceState::releasing:
      return "releasing";
    case ResourceState::released:
      return "released";
    case ResourceState::failed:
      return "failed";
    case ResourceState::kept:
      return "kept";
  }
  return "unknown";
}

bool has_ended(GroupState state) {
  return state == GroupState::succeeded || state == GroupState::failed ||
         state == GroupState::interrupted;
}

}  // namespace tether

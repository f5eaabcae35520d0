#include "daemon/core/model/cause.h"

namespace tether::core {

std::string describe(const Cause& cause) {
  const std::string who =
      cause.task + (cause.task.empty() || cause.host.empty() ? "" : " on ") + cause.host;
  return who.empty() ? cause.message : who + ": " + cause.message;
}

int exit_code_for(const Cause& cause) {
  switch (cause.kind) {
    case CauseKind::exit:
    case CauseKind::signal:
    case CauseKind::oom:
    case CauseKind::spawn:
      if (cause.signal) return 128 + *cause.signal;
      return cause.exit_code.value_or(0) != 0 ? *cause.exit_code : 1;
    case CauseKind::stall:
    case CauseKind::timeout:
      return 124;
    case CauseKind::dependency:
    case CauseKind::interrupt:
      return 130;
    case CauseKind::early_exit:
    case CauseKind::reported:
    case CauseKind::cleanup:
    case CauseKind::lost:
      break;
  }
  return 1;
}

}  // namespace tether::core

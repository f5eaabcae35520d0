#include "daemon/core/model/cause.h"

#include "common/ranks.h"

namespace tether::core {

bool is_missed_deadline(const Cause& cause) {
  return (cause.kind == CauseKind::timeout || cause.kind == CauseKind::stall) && !cause.exit_code &&
         !cause.signal;
}

std::string describe(const Cause& cause) {
  const std::string who = common::culprit_label(cause.task, cause.rank) +
                          (cause.task.empty() || cause.host.empty() ? "" : " on ") + cause.host;
  return who.empty() ? cause.message : who + ": " + cause.message;
}

Cause cause_in(const Symptom& symptom) {
  using diagnosis::Fault;
  Cause cause{.message = symptom.message, .rank = symptom.rank, .host_fault = symptom.host_fault};
  // The other kinds are tether's own findings, and what a launcher says of them does not count.
  if (symptom.fault == Fault::signal) cause.kind = CauseKind::signal;
  if (symptom.fault == Fault::early_exit) cause.kind = CauseKind::early_exit;
  if (symptom.fault == Fault::stall) cause.kind = CauseKind::stall;
  if (symptom.fault == Fault::oom || symptom.out_of_memory) cause.kind = CauseKind::oom;
  if (!symptom.place.empty()) cause.evidence.push_back("it failed at " + symptom.place);
  cause.evidence.insert(cause.evidence.end(), symptom.evidence.begin(), symptom.evidence.end());
  return cause;
}

int exit_code_for(const Cause& cause) {
  // A launcher's exit is passed on, whatever has become of the ranks inside it.
  if (cause.exit_code.value_or(0) != 0) return *cause.exit_code;
  if (cause.signal) return 128 + *cause.signal;
  switch (cause.kind) {
    case CauseKind::stall:
    case CauseKind::timeout:
      return 124;
    case CauseKind::dependency:
    case CauseKind::interrupt:
      return 130;
    case CauseKind::exit:
    case CauseKind::signal:
    case CauseKind::oom:
    case CauseKind::spawn:
    case CauseKind::early_exit:
    case CauseKind::reported:
    case CauseKind::cleanup:
    case CauseKind::lost:
      break;
  }
  return 1;
}

}  // namespace tether::core

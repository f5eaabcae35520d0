// All that is told beside the cause of a job's failure: the other ranks, the last lines, the order
// of events, and what the output leaves unknown.
#pragma once

#include "common/diagnosis/blame.h"
#include "common/diagnosis/job.h"

namespace tether::diagnosis {

struct Culprit {
  const Process* process = nullptr;  // Null if the output has nothing of it.
  bool has_unranked_error = false;   // It has been given an error that names no rank.
  bool is_firm = false;              // Later lines alone could not show this cause by chance.
};

// `blame` has its cause already, if there is one.
void add_account(const Job& job, const Culprit& culprit, Blame& blame);

}  // namespace tether::diagnosis

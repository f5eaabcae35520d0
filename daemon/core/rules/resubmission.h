#pragma once

#include <string>

#include "daemon/core/model/events.h"

namespace tether::core {

// Whether a restart of only the failed among these tasks has any to start. Throws Refusal.
bool has_failed_tasks(const Group& group, const std::string& task);

// A new group that does again what an ended one did, or some of it. Throws Refusal.
Submit resubmission(const Group& group, const std::string& task, bool failed_only);

// What a resubmission comes after: for each, the newest group of that name, or else that very
// group.
std::vector<Predecessor> predecessors_of(const GroupSpec& spec, const GroupRun& run);

// Throws Refusal if a resubmission of `ended` could never start. `newest` is the group that
// `wanted` stands for, or null if that has been removed.
void check_predecessor(const GroupRun& ended, const Predecessor& wanted, const GroupRun* newest);

}  // namespace tether::core

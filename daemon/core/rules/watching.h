// What a task's `watch` means.
#pragma once

#include <string>

#include "daemon/core/model/effects.h"
#include "daemon/core/model/group.h"
#include "daemon/core/model/settings.h"

namespace tether::core {

// That the patterns are well formed, and that `group` may have such a task. Throws Refusal.
void validate_watch(const TaskSpec& spec, const Group& group);

// Where its relative patterns start.
std::string watch_folder(const Group& group, const TaskSpec& spec);

Program watcher_program(const Settings& settings, const Group& group, const TaskSpec& spec);

// Whether a task has succeeded that the next change will run again, and that is not extra. With
// `jobs_only`, a setup does not count.
bool awaits_another_run(const Group& group, bool jobs_only);

}  // namespace tether::core

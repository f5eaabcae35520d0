// The caller's surroundings, for work that may not need the caller's folder.
#pragma once

#include "tether/spec.h"

namespace tether::detail {

// Surroundings::current(), but with an empty `cwd` if the working folder has been removed.
Surroundings current_surroundings();

// Whether the task starts in, or relative to, the folder that it inherits.
bool uses_inherited_folder(const TaskSpec& task);
// Whether a task or a clean-up uses the folder of the group's surroundings.
bool uses_inherited_folder(const GroupSpec& group);

// Throws the Error that says that the working folder has been removed.
[[noreturn]] void throw_no_folder();

}  // namespace tether::detail

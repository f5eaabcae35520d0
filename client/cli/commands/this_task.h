// For the commands that speak for the task that they are run in.
#pragma once

#include <optional>
#include <string>

#include "client/cli/args/command.h"
#include "client/src/member/task_link.h"

namespace tether::cli {

// Empty outside a task, or if --address names another daemon than the task's.
std::optional<detail::TaskIdentity> own_task(const Invocation& invocation);
// The same as GROUP/TASK, or nothing.
std::string enclosing_task(const Invocation& invocation);

// With --json, prints {"id": GROUP, "task": TASK}.
void confirm_task(const Invocation& invocation);

}  // namespace tether::cli

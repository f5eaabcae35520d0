#pragma once

#include "daemon/core/model/types.h"
#include "daemon/runtime/loop/call.h"
#include "daemon/runtime/loop/loop.h"

namespace tether::runtime {

// Calls `on_death` on the loop when the process has died, or soon if it already has, unless the
// result has been let go by then.
Hold watch_process(Loop& loop, core::ProcessId process, Action on_death);

// For while a call of the watched process is open. Its death would end that call, unless a child
// has inherited the connection, so a watch that has no pidfd checks only rarely until the result is
// let go. `watch` is from watch_process().
Hold check_rarely(const Hold& watch);

// Checks at once. A watch would tell only in a later turn of the loop.
bool has_died(core::ProcessId process);

}  // namespace tether::runtime

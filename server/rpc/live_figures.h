#pragma once

#include "server/rpc/handlers.h"

namespace tether::server {

// Adds what the tasks in the call's response use now, and their last lines, and then finishes it.
void finish_with_live_figures(const Daemon& daemon, GetGroupCall& call, const core::Group& group);

}  // namespace tether::server

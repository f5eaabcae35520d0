#pragma once

#include "common/fd.h"

namespace tether::keeper {

// Forks a keeper for each connection that the daemon passes over `daemon`; forking the daemon
// itself, with its threads and its size, would be slow and unsafe. As the keepers' subreaper, it
// kills what a killed keeper leaves. Returns when the daemon and all keepers have gone, and in each
// keeper when that is done. All signals must be blocked.
void run_spawner(common::Fd daemon);

}  // namespace tether::keeper

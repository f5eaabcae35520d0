#pragma once

#include "common/fd.h"

namespace tether::keeper {

// Serves a Launch, in a process that the spawner has forked for it. What it does depends on the
// attempt's record:
//
//   empty             It becomes the attempt's keeper.
//   locked            It hands the connection to the keeper that holds the lock.
//   says "gone"       It answers with the record.
//   anything else     The keeper was killed, so it kills the processes that are left.
//
// So the daemon does the same thing to start a task and to find it again, and to do so twice is
// safe.
void serve_launch(common::Fd connection);

}  // namespace tether::keeper

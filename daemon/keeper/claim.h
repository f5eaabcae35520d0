#pragma once

#include "common/fd.h"

namespace tether::keeper {

// The life of a process that the spawner has forked for one Launch. The attempt's record decides
// what it becomes:
//
//   empty             the attempt's keeper
//   locked            a messenger, that hands the connection to the keeper there is
//   says "gone"       a reader of that record
//   anything else     the undertaker of a keeper that was killed
//
// So the daemon does the same thing to start a task and to find it again, and to do so twice is
// safe.
void serve_launch(common::Fd connection);

}  // namespace tether::keeper

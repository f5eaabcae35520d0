// Keeps a home on a shared file system to one host at a time. Locks cannot be trusted with that:
// many such file systems lock only on each host, and tasks outlive the daemon that held the lock.
#pragma once

#include "daemon/runtime/home/layout.h"

namespace tether::server {

// Throws std::runtime_error, with the other host's name and a way on, if the home's mark says that
// a daemon or groups of another host may be alive in it. A home with no mark is anyone's.
void check_host_mark(const runtime::Layout& layout);

// Checks again, and marks the home as this host's. Call it with the home's lock.
void set_host_mark(const runtime::Layout& layout);

// For a daemon that exits and leaves no live group.
void remove_host_mark(const runtime::Layout& layout);

}  // namespace tether::server

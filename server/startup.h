// What tetherd does to its own process before it serves.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "common/fd.h"
#include "daemon/runtime/home/layout.h"

namespace tether::server {

// Undoes what the starter may have passed on: its umask, a low limit on descriptors, closed stdio,
// ignored signals. Returns a signalfd for SIGTERM, SIGINT, SIGHUP and SIGCHLD. Call it before any
// thread is started.
common::Fd reset_process();

// Goes on as a child that has none of the starter's descriptors but stderr, and neither its session
// nor its folder. The parent exits with 0 on announce_ready(), or else as the child does.
common::Fd detach();
void announce_ready(common::Fd starter);

class AlreadyRunning : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Locks the home's folder, and its pid file until the result is closed. Throws AlreadyRunning.
common::Fd claim_home(const runtime::Layout& layout);

// Makes the place where clients look for the home's daemon a link to a service manager's socket.
// A unit file cannot name that place, which depends on the length of the home's path.
void link_socket(const common::Home& home, const std::string& target);

// Starts a warden that will run `command`. Returns the pipe to it.
common::Fd start_warden(std::vector<std::string> command);

}  // namespace tether::server

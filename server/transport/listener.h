#pragma once

#include <functional>
#include <string>

#include "common/fd.h"
#include "daemon/runtime/loop/loop.h"

namespace tether::server {

// The daemon's Unix socket.
class Listener {
 public:
  // Clients can connect from now on, and wait until start(). Throws std::system_error. An
  // `activated` socket is used in place of a new one, and stays its service manager's.
  Listener(runtime::Loop& loop, std::string path, common::Fd activated);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  void start(std::function<void(common::Fd)> on_connection);
  // Removes the socket, which tells clients that the daemon was stopped and did not die.
  void remove() const;

 private:
  void accept_waiting();

  std::string path_;  // Empty for an activated socket.
  common::Fd socket_;
  runtime::Watch watch_;
  runtime::Timer pause_;
  std::function<void(common::Fd)> on_connection_;
};

}  // namespace tether::server

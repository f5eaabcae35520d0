#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/fd.h"
#include "common/os/file_id.h"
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
  // New clients wait from now on, until this is destroyed.
  void stop_accepting();
  // Removes the socket, which tells clients that the daemon was stopped and did not die. Another
  // daemon's socket at the same path is left alone.
  void remove() const;

  // Whether the socket's file has been removed or replaced. Never true for an activated socket.
  bool is_unreachable() const;
  // Makes a new socket at the path. Throws std::system_error.
  void listen_again();

 private:
  void accept_waiting();

  runtime::Loop& loop_;
  std::string path_;  // Empty for an activated socket.
  os::FileId file_;
  common::Fd socket_;
  std::optional<runtime::Watch> watch_;
  runtime::Timer pause_;
  std::function<void(common::Fd)> on_connection_;
};

}  // namespace tether::server

#pragma once

#include <string>

#include "common/fd.h"
#include "daemon/runtime/loop/loop.h"

namespace tether::server {

// The listening socket that systemd has passed, if it has. Throws if that is of the wrong sort.
common::Fd activated_socket();

// Keeps systemd informed. Does nothing for a daemon that it did not start.
class ServiceManager {
 public:
  // The watchdog is fed from `loop`, so that a loop that hangs gets the daemon restarted.
  explicit ServiceManager(runtime::Loop& loop);

  void ready(const std::string& status) const;
  void reloading() const;
  void stopping() const;

 private:
  void feed_watchdog();

  runtime::Timer timer_;
  core::Duration watchdog_period_{};
};

// Clears systemd's variables. A daemon that a client starts inherits those of the client's service,
// and must not send notifications in its name.
void forget_service_manager();

}  // namespace tether::server

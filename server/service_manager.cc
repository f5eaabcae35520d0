#include "server/service_manager.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include <cstdlib>
#include <stdexcept>

#include "common/text.h"

namespace tether::server {

common::Fd activated_socket() {
  const int count = ::sd_listen_fds(1);
  if (count <= 0) return {};
  if (count > 1 || ::sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, nullptr, 0) <= 0) {
    throw std::runtime_error{"the socket unit must pass one listening Unix stream socket"};
  }
  ::fcntl(SD_LISTEN_FDS_START, F_SETFL, O_NONBLOCK);
  return common::Fd{SD_LISTEN_FDS_START};
}

ServiceManager::ServiceManager(runtime::Loop& loop) : timer_(loop) {
  if (std::uint64_t microseconds = 0; ::sd_watchdog_enabled(0, &microseconds) > 0) {
    watchdog_period_ = std::chrono::microseconds{microseconds};
    feed_watchdog();
  }
}

void ServiceManager::ready(const std::string& status) const {
  ::sd_notify(0, ("READY=1\nSTATUS=" + common::printable(status)).c_str());
}

void ServiceManager::reloading() const { ::sd_notify(0, "RELOADING=1"); }

void ServiceManager::stopping() const { ::sd_notify(0, "STOPPING=1"); }

void ServiceManager::feed_watchdog() {
  ::sd_notify(0, "WATCHDOG=1");
  timer_.start(watchdog_period_ / 3, [this] { feed_watchdog(); });
}

void forget_service_manager() {
  for (const char* name : {"NOTIFY_SOCKET", "WATCHDOG_USEC", "LISTEN_FDS", "JOURNAL_STREAM"}) {
    ::unsetenv(name);
  }
}

}  // namespace tether::server

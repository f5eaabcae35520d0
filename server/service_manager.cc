#include "server/service_manager.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <stdexcept>

#include "common/parse_number.h"
#include "common/text.h"
#include "common/variables.h"

namespace tether::server {
namespace {

// The protocols here are those of sd_listen_fds(3), sd_watchdog_enabled(3) and sd_notify(3).
constexpr int kFirstPassedFd = 3;

bool names_us(const char* variable) {
  return common::parse_number<pid_t>(common::variable(variable)) == ::getpid();
}

bool has_option(int socket, int option, int expected) {
  int value = 0;
  socklen_t size = sizeof value;
  return ::getsockopt(socket, SOL_SOCKET, option, &value, &size) == 0 && value == expected;
}

void notify_manager(const std::string& lines) {
  const std::string path = common::variable("NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.copy(address.sun_path, sizeof address.sun_path) < path.size()) return;
  if (path.starts_with('@')) address.sun_path[0] = '\0';  // An abstract socket.
  const common::Fd socket{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  ::sendto(socket.get(), lines.data(), lines.size(), MSG_NOSIGNAL,
           reinterpret_cast<const sockaddr*>(&address),
           offsetof(sockaddr_un, sun_path) + path.size());
}

}  // namespace

common::Fd activated_socket() {
  const std::string count = names_us("LISTEN_PID") ? common::variable("LISTEN_FDS") : "";
  for (const char* name : {"LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES"}) ::unsetenv(name);
  if (count.empty() || count == "0") return {};
  if (count != "1" || !has_option(kFirstPassedFd, SO_DOMAIN, AF_UNIX) ||
      !has_option(kFirstPassedFd, SO_TYPE, SOCK_STREAM) ||
      !has_option(kFirstPassedFd, SO_ACCEPTCONN, 1)) {
    throw std::runtime_error{"the socket unit must pass one listening Unix stream socket"};
  }
  ::fcntl(kFirstPassedFd, F_SETFD, FD_CLOEXEC);
  ::fcntl(kFirstPassedFd, F_SETFL, O_NONBLOCK);
  return common::Fd{kFirstPassedFd};
}

ServiceManager::ServiceManager(runtime::Loop& loop) : timer_(loop) {
  const auto period = common::parse_number<std::int64_t>(common::variable("WATCHDOG_USEC"));
  if (period > 0 && (common::variable("WATCHDOG_PID").empty() || names_us("WATCHDOG_PID"))) {
    watchdog_period_ = std::chrono::microseconds{*period};
    feed_watchdog();
  }
}

void ServiceManager::ready(const std::string& status) const {
  notify_manager("READY=1\nSTATUS=" + common::printable(status));
}

void ServiceManager::reloading() const { notify_manager("RELOADING=1"); }

void ServiceManager::stopping() const { notify_manager("STOPPING=1"); }

void ServiceManager::feed_watchdog() {
  notify_manager("WATCHDOG=1");
  timer_.start(watchdog_period_ / 3, [this] { feed_watchdog(); });
}

void forget_service_manager() {
  for (const char* name : {"NOTIFY_SOCKET", "WATCHDOG_USEC", "LISTEN_FDS", "JOURNAL_STREAM"}) {
    ::unsetenv(name);
  }
}

}  // namespace tether::server

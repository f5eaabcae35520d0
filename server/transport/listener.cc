#include "server/transport/listener.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "common/os/socket.h"
#include "daemon/runtime/loop/log.h"

namespace tether::server {
namespace {

// Under another name first, so that `path` is never missing and never there but deaf.
common::Fd listen_at(const std::string& path) {
  const std::string draft = path + ".new";
  common::Fd socket = os::bind_socket(draft, SOCK_STREAM);
  if (!socket || ::chmod(draft.c_str(), 0600) != 0 || ::listen(socket.get(), SOMAXCONN) != 0 ||
      std::rename(draft.c_str(), path.c_str()) != 0) {
    common::throw_errno("cannot listen on " + path);
  }
  return socket;
}

}  // namespace

Listener::Listener(runtime::Loop& loop, std::string path, common::Fd activated)
    : path_(activated ? "" : std::move(path)),
      socket_(activated ? std::move(activated) : listen_at(path_)),
      watch_(loop, socket_.get()),
      pause_(loop) {}

void Listener::remove() const {
  if (!path_.empty()) ::unlink(path_.c_str());
}

void Listener::start(std::function<void(common::Fd)> on_connection) {
  on_connection_ = std::move(on_connection);
  accept_waiting();
}

void Listener::accept_waiting() {
  while (
      common::Fd client{::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)}) {
    on_connection_(std::move(client));
  }
  if (errno == EAGAIN) return watch_.when_readable([this] { accept_waiting(); });
  // Out of descriptors, most likely. The client waits in the backlog meanwhile.
  runtime::log(runtime::LogLevel::debug, "cannot accept a client: " + common::error_text(errno));
  pause_.start(std::chrono::milliseconds{100}, [this] { accept_waiting(); });
}

}  // namespace tether::server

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

// The socket is made under another name and then renamed, so that a client never finds `path`
// missing, or there but not listening. Sets `file` to the new socket's.
common::Fd listen_at(const std::string& path, os::FileId& file) {
  const std::string draft = path + ".new";
  common::Fd socket = os::bind_socket(draft, SOCK_STREAM);
  const std::optional<os::FileId> made = socket ? os::file_id(draft) : std::nullopt;
  if (!made || ::chmod(draft.c_str(), 0600) != 0 || ::listen(socket.get(), SOMAXCONN) != 0 ||
      std::rename(draft.c_str(), path.c_str()) != 0) {
    common::throw_errno("cannot listen on " + path);
  }
  file = *made;
  return socket;
}

}  // namespace

Listener::Listener(runtime::Loop& loop, std::string path, common::Fd activated)
    : loop_(loop),
      path_(activated ? "" : std::move(path)),
      socket_(activated ? std::move(activated) : listen_at(path_, file_)),
      watch_(std::in_place, loop, socket_.get()),
      pause_(loop) {}

void Listener::stop_accepting() {
  pause_.cancel();
  watch_.reset();
}

void Listener::remove() const {
  if (!path_.empty() && os::file_id(path_) == file_) ::unlink(path_.c_str());
}

bool Listener::is_unreachable() const { return !path_.empty() && os::is_gone_from(path_, file_); }

void Listener::listen_again() {
  common::Fd socket = listen_at(path_, file_);
  pause_.cancel();
  watch_.emplace(loop_, socket.get());
  socket_ = std::move(socket);
  accept_waiting();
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
  if (errno == EAGAIN) return watch_->when_readable([this] { accept_waiting(); });
  // Out of descriptors, most likely. The client waits in the backlog meanwhile.
  runtime::log(runtime::LogLevel::debug, "cannot accept a client: " + common::error_text(errno));
  pause_.start(std::chrono::milliseconds{100}, [this] { accept_waiting(); });
}

}  // namespace tether::server

#include "daemon/keeper/keeper_socket.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>

#include "common/os/socket.h"
#include "daemon/keeper/task/owner.h"

namespace tether::keeper {

bool KeeperSocket::open(const Launch& launch) {
  // What was sent for the last item is not about this one.
  const bool is_reusable = socket_ && !os::receive_message(fd()) && os::file_id(path_) == file_;
  if (is_reusable && std::rename(path_.c_str(), launch.socket_path().c_str()) == 0) {
    path_ = launch.socket_path();
    return true;
  }
  close();
  return bind(launch);
}

void KeeperSocket::restore(const Launch& launch) {
  if (os::is_gone_from(launch.socket_path(), file_)) bind(launch);
}

void KeeperSocket::close() {
  if (socket_ && os::file_id(path_) == file_) ::unlink(path_.c_str());
  socket_.reset();
}

bool KeeperSocket::bind(const Launch& launch) {
  const std::string& path = launch.socket_path();
  common::Fd socket = path.empty() ? common::Fd{} : os::bind_socket(path, SOCK_DGRAM);
  if (!socket) return false;
  socket_ = std::move(socket);
  path_ = path;
  file_ = os::file_id(path).value_or(os::FileId{});
  return give_to_owner(launch, path);
}

}  // namespace tether::keeper

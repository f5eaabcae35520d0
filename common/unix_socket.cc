#include "common/unix_socket.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace tether::common {
namespace {

// A caller that has closed its stdout must not find our socket in its place.
Fd above_stdio(Fd fd) {
  if (!fd || fd.get() > STDERR_FILENO) return fd;
  return Fd{::fcntl(fd.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
}

}  // namespace

std::optional<std::string> unix_socket_path(std::string_view address) {
  if (!address.starts_with("unix:") || address == "unix:") return std::nullopt;
  return std::string{address.substr(address.starts_with("unix:///") ? 7 : 5)};
}

Fd connect_unix(std::string path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  Fd file;
  if (path.size() >= sizeof address.sun_path) {
    file.reset(::open(path.c_str(), O_PATH | O_CLOEXEC));
    if (!file) return {};
    path = fmt::format("/proc/self/fd/{}", file.get());
  }
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  Fd fd = above_stdio(Fd{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)});
  if (fd && ::connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    fd.reset();
  }
  return fd;
}

bool peer_hangs_up(int socket, int milliseconds) {
  pollfd closed{.fd = socket, .events = POLLRDHUP};
  char byte = 0;
  // gVisor has no POLLRDHUP.
  return ::poll(&closed, 1, milliseconds) > 0 ||
         ::recv(socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0;
}

}  // namespace tether::common

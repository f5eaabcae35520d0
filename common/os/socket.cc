#include "common/os/socket.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace tether::os {
namespace {

constexpr std::size_t kMostPassed = 16;

bool fill_address(const std::string& path, sockaddr_un& address) {
  address.sun_family = AF_UNIX;
  if (path.copy(address.sun_path, sizeof address.sun_path - 1) == path.size()) return true;
  errno = ENAMETOOLONG;
  return false;
}

template <typename Address>
bool bind_to(const common::Fd& fd, const Address& address) {
  return ::bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

common::Fd bind_socket(const std::string& path, int type) {
  sockaddr_un address{};
  if (!fill_address(path, address)) return {};
  common::Fd fd{::socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  if (!fd || bind_to(fd, address)) return fd;
  if (errno == EADDRINUSE && ::unlink(path.c_str()) == 0 && bind_to(fd, address)) return fd;
  return {};
}

bool send_message(int socket, std::string_view data, int passed, const std::string& to) {
  iovec part{const_cast<char*>(data.data()), data.size()};
  msghdr header{.msg_iov = &part, .msg_iovlen = 1};
  sockaddr_un address{};
  if (!to.empty()) {
    if (!fill_address(to, address)) return false;
    header.msg_name = &address;
    header.msg_namelen = sizeof address;
  }
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  if (passed >= 0) {
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &passed, sizeof passed);
  }
  return ::sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

std::optional<Message> receive_message(int socket) {
  std::array<char, 8192> data;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostPassed * sizeof(int))> control;
  iovec part{data.data(), data.size()};
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
  const ssize_t size = ::recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0) return std::nullopt;
  Message message{.data = {data.data(), static_cast<std::size_t>(size)}};
  for (cmsghdr* item = CMSG_FIRSTHDR(&header); item != nullptr; item = CMSG_NXTHDR(&header, item)) {
    if (item->cmsg_level != SOL_SOCKET || item->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t at = 0; CMSG_LEN(at) < item->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(item) + at, sizeof fd);
      message.passed.emplace_back(fd);
    }
  }
  return message;
}

std::optional<Credentials> peer_of(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return std::nullopt;
  return Credentials{.pid = peer.pid, .uid = peer.uid};
}

bool can_identify_peers() {
  constexpr int kPeerGroups = 59;  // SO_PEERGROUPS, which old headers lack.
  std::array<int, 2> ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  const common::Fd one{ends[0]};
  const common::Fd other{ends[1]};
  gid_t group = 0;
  socklen_t size = sizeof group;
  return ::getsockopt(one.get(), SOL_SOCKET, kPeerGroups, &group, &size) == 0 || errno == ERANGE ||
         !one;
}

bool is_port_free(int port) {
  const auto number = htons(static_cast<std::uint16_t>(port));
  // One IPv6 socket covers both families, where the machine has IPv6.
  if (const common::Fd both{::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)}; both) {
    const int off = 0;
    ::setsockopt(both.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    return bind_to(both, sockaddr_in6{.sin6_family = AF_INET6, .sin6_port = number});
  }
  const common::Fd fd{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  return fd && bind_to(fd, sockaddr_in{.sin_family = AF_INET, .sin_port = number});
}

}  // namespace tether::os

#include "daemon/helpers/sampler/sockets.h"

#include <fmt/format.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "common/fd.h"

namespace tether::sampler {
namespace {

// The kernel's numbers for the states of a socket.
constexpr unsigned kTimeWait = 6;
constexpr unsigned kListening = 10;

std::string socket_name(std::uint64_t inode) { return fmt::format("socket:[{}]", inode); }

// A struct from the start of `bytes`. What an older kernel leaves out of it is 0.
template <typename T>
T struct_at(std::string_view bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

std::string_view attribute(std::string_view attributes, unsigned type) {
  while (attributes.size() >= sizeof(nlattr)) {
    const auto head = struct_at<nlattr>(attributes);
    if (head.nla_len < sizeof head) break;
    if (head.nla_type == type) return attributes.substr(sizeof head, head.nla_len - sizeof head);
    attributes.remove_prefix(std::min<std::size_t>(NLA_ALIGN(head.nla_len), attributes.size()));
  }
  return "";
}

// Calls `take` with each answer to the request, and with the attributes that follow it.
template <typename Answer, typename Request>
void dump(const Request& request, auto take) {
  const common::Fd link{::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)};
  struct {
    nlmsghdr head;
    Request body;
  } message{{sizeof message, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP}, request};
  if (::send(link.get(), &message, sizeof message, 0) < 0) return;
  std::vector<char> buffer(64 << 10);
  for (ssize_t size = 0; (size = ::recv(link.get(), buffer.data(), buffer.size(), 0)) > 0;) {
    for (std::string_view rest{buffer.data(), static_cast<std::size_t>(size)}; !rest.empty();) {
      const auto head = struct_at<nlmsghdr>(rest);
      if (head.nlmsg_type != SOCK_DIAG_BY_FAMILY || head.nlmsg_len < sizeof head + sizeof(Answer))
        return;
      const std::string_view body = rest.substr(sizeof head, head.nlmsg_len - sizeof head);
      take(struct_at<Answer>(body), body.substr(sizeof(Answer)));
      rest.remove_prefix(std::min<std::size_t>(NLMSG_ALIGN(head.nlmsg_len), rest.size()));
    }
  }
}

// The same for an IPv4 address, whether or not it is in an IPv6 socket.
std::string endpoint(int family, const __be32* address, __be16 port) {
  const bool is_mapped = address[0] == 0 && address[1] == 0 && address[2] == htonl(0xffff);
  if (family == AF_INET || is_mapped)
    return fmt::format("{}:{}", address[family == AF_INET ? 0 : 3], port);
  return fmt::format("{}.{}.{}.{}:{}", address[0], address[1], address[2], address[3], port);
}

void add_tcp(Sockets& sockets) {
  std::map<std::pair<std::string, std::string>, std::string> by_ends;
  for (const std::uint8_t family : {AF_INET, AF_INET6}) {
    const inet_diag_req_v2 request{.sdiag_family = family,
                                   .sdiag_protocol = IPPROTO_TCP,
                                   .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                                   .idiag_states = ~(1U << kTimeWait)};
    dump<inet_diag_msg>(request, [&](const inet_diag_msg& found, std::string_view attributes) {
      const auto info = struct_at<tcp_info>(attribute(attributes, INET_DIAG_INFO));
      const std::string name = socket_name(found.idiag_inode);
      const std::uint64_t unread =
          std::min<std::uint64_t>(found.idiag_rqueue, info.tcpi_bytes_received);
      sockets[name] = {.listens = found.idiag_state == kListening,
                       .is_tcp = true,
                       .received = info.tcpi_bytes_received - unread,
                       .sent = info.tcpi_bytes_acked};
      by_ends[{endpoint(family, found.id.idiag_src, found.id.idiag_sport),
               endpoint(family, found.id.idiag_dst, found.id.idiag_dport)}] = name;
    });
  }
  for (const auto& [ends, name] : by_ends) {
    const auto other = by_ends.find({ends.second, ends.first});
    if (other != by_ends.end()) sockets[name].peer = other->second;
  }
}

void add_unix(Sockets& sockets) {
  const unix_diag_req request{
      .sdiag_family = AF_UNIX, .udiag_states = ~0U, .udiag_show = UDIAG_SHOW_PEER};
  dump<unix_diag_msg>(request, [&](const unix_diag_msg& found, std::string_view attributes) {
    sockets[socket_name(found.udiag_ino)] = {
        .listens = found.udiag_state == kListening,
        .peer = socket_name(struct_at<std::uint32_t>(attribute(attributes, UNIX_DIAG_PEER)))};
  });
}

}  // namespace

Sockets read_sockets() {
  Sockets sockets;
  add_tcp(sockets);
  add_unix(sockets);
  return sockets;
}

}  // namespace tether::sampler

#include <netinet/in.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include <fmt/format.h>
#include "common/parse_number.h"
#include "daemon/helpers/probe/probe.h"

namespace tether::probe {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kListening = 0x0A;

struct Listener {
  std::uint64_t inode = 0;
  Address address;
};

template <typename Socket>
Address address_of(const Socket& socket) {
  Address address{.size = sizeof socket};
  std::memcpy(&address.storage, &socket, sizeof socket);
  return address;
}

// A container may let a program listen on IPv6's wildcard, for IPv4, and yet have no "::1".
bool has_ipv6_loopback() {
  const common::Fd socket{::socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const sockaddr_in6 loopback{.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
  return ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback) == 0;
}

// The kernel prints an address as words of 32 bits in the host's byte order.
Address reachable_address(std::string_view hex, std::uint16_t port) {
  std::uint32_t words[4] = {};
  for (std::size_t i = 0; i < hex.size() / 8; ++i) {
    std::from_chars(&hex[i * 8], &hex[i * 8] + 8, words[i], 16);
  }
  const bool is_wildcard = hex.find_first_not_of('0') == std::string_view::npos;
  if (hex.size() == 8 || (is_wildcard && !has_ipv6_loopback())) {
    return address_of(sockaddr_in{.sin_family = AF_INET,
                                  .sin_port = htons(port),
                                  .sin_addr = {is_wildcard ? htonl(INADDR_LOOPBACK) : words[0]}});
  }
  sockaddr_in6 socket{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  std::memcpy(&socket.sin6_addr, words, sizeof words);
  if (is_wildcard) socket.sin6_addr = in6addr_loopback;
  return address_of(socket);
}

std::vector<Listener> listeners_on(std::uint16_t port) {
  std::vector<Listener> listeners;
  for (const char* path : {"/proc/self/net/tcp", "/proc/self/net/tcp6"}) {
    std::ifstream table{path};
    for (std::string line; std::getline(table, line);) {
      char hex[33] = {};
      unsigned local_port = 0;
      unsigned state = 0;
      unsigned long long inode = 0;
      if (std::sscanf(line.c_str(), " %*s %32[0-9A-F]:%x %*s %x %*s %*s %*s %*s %*s %llu", hex,
                      &local_port, &state, &inode) == 4 &&
          local_port == port && state == kListening) {
        listeners.push_back({inode, reachable_address(hex, port)});
      }
    }
  }
  return listeners;
}

// Adds the inodes of a process's sockets. False if they may not be seen.
bool add_sockets(pid_t pid, std::set<std::uint64_t>& inodes) {
  std::error_code error;
  for (fs::directory_iterator entry{fmt::format("/proc/{}/fd", pid), error};
       !error && entry != fs::directory_iterator{}; entry.increment(error)) {
    std::error_code unreadable;
    const std::string target = fs::read_symlink(entry->path(), unreadable);
    if (unreadable == std::errc::permission_denied) return false;
    if (target.starts_with("socket:[")) inodes.insert(std::stoull(target.substr(8)));
  }
  return error != std::errc::permission_denied;
}

std::optional<os::Process> holder_of(const std::vector<std::uint64_t>& wanted) {
  std::error_code error;
  for (fs::directory_iterator entry{"/proc", error}; !error && entry != fs::directory_iterator{};
       entry.increment(error)) {
    const pid_t pid = common::parse_number<pid_t>(entry->path().filename().string()).value_or(0);
    std::set<std::uint64_t> inodes;
    if (pid > 0 && add_sockets(pid, inodes) &&
        std::any_of(wanted.begin(), wanted.end(), [&](auto one) { return inodes.contains(one); })) {
      return os::find_process(pid);
    }
  }
  return std::nullopt;
}

std::string label(const os::Process& process) {
  return fmt::format("pid {}, {}", process.id.pid, process.name);
}

}  // namespace

Obstacle PortTest::attempt(std::vector<Address>& addresses) {
  const std::vector<Listener> listeners = listeners_on(port_);
  if (listeners.empty()) return fmt::format("nothing listens on port {}", port_);

  std::set<std::uint64_t> own;
  std::optional<os::Process> hidden;
  for (const os::Process& process : os::descendants_of(keeper_)) {
    if (!add_sockets(process.id.pid, own) && !process.is_zombie()) hidden = process;
  }
  std::vector<std::uint64_t> inodes;
  for (const Listener& listener : listeners) {
    inodes.push_back(listener.inode);
    if (own.contains(listener.inode)) addresses.push_back(listener.address);
  }
  if (!addresses.empty()) return std::nullopt;

  if (other_holder_.first != inodes) other_holder_ = {inodes, holder_of(inodes)};
  if (const std::optional<os::Process>& holder = other_holder_.second) {
    return fmt::format("port {} is held by another process ({})", port_, label(*holder));
  }
  if (!hidden) return fmt::format("port {} is held by another process", port_);
  return fmt::format(
      "cannot tell who holds port {}, since a process of the task ({}) may not be inspected; test "
      "it with a command instead",
      port_, label(*hidden));
}

}  // namespace tether::probe

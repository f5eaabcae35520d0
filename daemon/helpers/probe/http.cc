#include <poll.h>

#include <array>
#include <cerrno>
#include <charconv>

#include "common/text.h"
#include "daemon/helpers/probe/probe.h"

namespace tether::probe {
namespace {

constexpr std::size_t kLongestHead = 64 << 10;

// False, with ETIMEDOUT, at the deadline.
bool await(int socket, short event, Clock::time_point deadline) {
  pollfd wanted{.fd = socket, .events = event};
  if (::poll(&wanted, 1, milliseconds_until(deadline)) > 0) return true;
  errno = ETIMEDOUT;
  return false;
}

// A connection that has failed shows as an error of the send.
bool send_request(int socket, const Address& address, std::string_view request,
                  Clock::time_point deadline) {
  if (::connect(socket, reinterpret_cast<const sockaddr*>(&address.storage), address.size) != 0 &&
      errno != EINPROGRESS) {
    return false;
  }
  while (!request.empty() && await(socket, POLLOUT, deadline)) {
    const ssize_t sent = ::send(socket, request.data(), request.size(), MSG_NOSIGNAL);
    if (sent < 0) return false;
    request.remove_prefix(static_cast<std::size_t>(sent));
  }
  return request.empty();
}

// 0 if `line` is no status line.
int status_of(std::string_view line) {
  const std::size_t space = line.find(' ');
  int status = 0;
  if (line.starts_with("HTTP/") && space != std::string_view::npos) {
    std::from_chars(line.begin() + space + 1, line.end(), status);
  }
  return status;
}

// The first line of the final answer, or as much as came. Nothing, with errno set, on an error.
std::optional<std::string> first_line(int socket, Clock::time_point deadline) {
  std::string text;
  for (std::size_t total = 0; total < kLongestHead;) {
    if (!await(socket, POLLIN, deadline)) return std::nullopt;
    std::array<char, 4096> buffer;
    const ssize_t got = ::recv(socket, buffer.data(), buffer.size(), 0);
    if (got < 0) return std::nullopt;
    if (got == 0) break;
    total += static_cast<std::size_t>(got);
    text.append(buffer.data(), static_cast<std::size_t>(got));
    while (status_of(text) / 100 == 1 && text.find("\r\n\r\n") != std::string::npos) {
      text.erase(0, text.find("\r\n\r\n") + 4);
    }
    if (text.find('\n') != std::string::npos && status_of(text) / 100 != 1) break;
  }
  return text.substr(0, text.find_first_of("\r\n"));
}

}  // namespace

Obstacle try_http(const Address& address, std::uint16_t port, const std::string& path,
                  Allowance& allowance) {
  const Clock::time_point deadline = allowance.deadline();
  const std::string get = "GET " + path;
  const std::string request = get + " HTTP/1.1\r\nHost: localhost:" + std::to_string(port) +
                              "\r\nUser-Agent: tether-probe\r\nAccept: */*\r\n"
                              "Connection: close\r\n\r\n";
  const common::Fd socket{
      ::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  const std::optional<std::string> line =
      socket && send_request(socket.get(), address, request, deadline)
          ? first_line(socket.get(), deadline)
          : std::nullopt;
  if (const int error = errno; !line) {
    return get + (error == ETIMEDOUT ? " got no answer in " + allowance.extend()
                                     : " failed: " + common::error_text(error));
  }
  if (line->empty()) return get + " got no answer: the connection was closed";
  const int status = status_of(*line);
  if (status >= 200 && status < 400) return std::nullopt;
  if (status != 0) return get + " got " + std::to_string(status);
  return get + " got an answer that is not HTTP: " + common::in_quotes(common::shorten(*line, 80));
}

}  // namespace tether::probe

#include <fmt/format.h>
#include <poll.h>
#include <re2/re2.h>

#include <array>
#include <cerrno>

#include "common/text.h"
#include "daemon/helpers/probe/probe.h"

namespace tether::probe {
namespace {

constexpr std::size_t kLongestHead = 64 << 10;

// Waits for a poll(2) event. Returns false, with errno set to ETIMEDOUT, at the deadline.
bool await(int socket, short event, Clock::time_point deadline) {
  pollfd wanted{.fd = socket, .events = event};
  if (::poll(&wanted, 1, milliseconds_until(deadline)) > 0) return true;
  errno = ETIMEDOUT;
  return false;
}

// Connects and sends. If the connection fails, the first send reports that error.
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

struct Answer {
  unsigned status = 0;  // 0 if `text` is not HTTP, or has ended before a final status.
  std::string text;
};

// Reads past any interim (1xx) responses, up to the final status code. What follows that code is
// not judged. Nothing, with errno set, on an error.
std::optional<Answer> read_answer(int socket, Clock::time_point deadline) {
  static const RE2 final_status{
      R"((?s)\A\s*(?:HTTP/\d\.\d +1\d\d\b.*?\n\r?\n)*?HTTP/\d\.\d +([2-9]\d\d)\s)", RE2::Latin1};
  static const RE2 may_be_http{R"(\A\s*(?:HTTP/|H?T?T?P?\z))", RE2::Latin1};
  Answer answer;
  while (answer.text.size() < kLongestHead && RE2::PartialMatch(answer.text, may_be_http) &&
         !RE2::PartialMatch(answer.text, final_status, &answer.status)) {
    if (!await(socket, POLLIN, deadline)) return std::nullopt;
    std::array<char, 4096> buffer;
    const ssize_t got = ::recv(socket, buffer.data(), buffer.size(), 0);
    if (got < 0) return std::nullopt;
    if (got == 0) break;
    answer.text.append(buffer.data(), got);
  }
  return answer;
}

}  // namespace

Obstacle try_http(const Address& address, std::uint16_t port, const std::string& path,
                  TryTimeout& timeout) {
  const Clock::time_point deadline = timeout.deadline();
  const std::string request = fmt::format(
      "GET {} HTTP/1.1\r\nHost: localhost:{}\r\nUser-Agent: tether-probe\r\nAccept: */*\r\n"
      "Connection: close\r\n\r\n",
      path, port);
  const common::Fd socket{
      ::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  const std::optional<Answer> answer =
      socket && send_request(socket.get(), address, request, deadline)
          ? read_answer(socket.get(), deadline)
          : std::nullopt;
  if (const int error = errno; !answer) {
    return error == ETIMEDOUT ? fmt::format("GET {} got no answer in {}", path, timeout.extend())
                              : fmt::format("GET {} failed: {}", path, common::error_text(error));
  }
  const auto& [status, text] = *answer;
  if (status >= 400) return fmt::format("GET {} got {}", path, status);
  if (status != 0) return std::nullopt;
  if (text.empty()) return fmt::format("GET {} got no answer: the connection was closed", path);
  const std::string first_line = text.substr(0, text.find_first_of("\r\n"));
  return fmt::format("GET {} got an answer that is not HTTP: {}", path,
                     common::in_quotes(common::shorten(first_line, 80)));
}

}  // namespace tether::probe

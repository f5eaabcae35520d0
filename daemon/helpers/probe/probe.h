// The tests of a task: port, HTTP, command and log line. One try of a test returns why the task is
// not ready, or not alive, as one line for a person, or nothing if the test passes.
#pragma once

#include <sys/socket.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/os/process.h"

namespace tether::probe {

using Obstacle = std::optional<std::string>;
using Clock = std::chrono::steady_clock;

// How long a try may take. By default it doubles when one has run out, so that a test that hangs is
// soon tried again and one that is merely slow passes in the end.
class TryTimeout {
 public:
  static constexpr std::chrono::seconds kShortest{2};

  TryTimeout() = default;
  explicit TryTimeout(Clock::duration fixed) : time_(fixed), longest_(fixed) {}

  Clock::time_point deadline() const { return Clock::now() + time_; }
  // Doubles the time. Returns the old time as text, such as "2s".
  std::string extend();

 private:
  Clock::duration time_ = kShortest;
  Clock::duration longest_ = std::chrono::seconds{64};
};

// For poll(2).
int milliseconds_until(Clock::time_point deadline);

// Where a listening socket can be reached.
struct Address {
  sockaddr_storage storage{};
  socklen_t size = 0;
};

// Passes if a descendant of the keeper listens on the port.
class PortTest {
 public:
  PortTest(std::uint16_t port, os::ProcessId keeper) : port_(port), keeper_(keeper) {}

  // If it passes, `addresses` gets those of the task's own sockets.
  Obstacle attempt(std::vector<Address>& addresses);

 private:
  std::uint16_t port_;
  os::ProcessId keeper_;
  // The process outside the task that holds the port. Finding it is slow, so it is cached together
  // with the inodes of the sockets that were looked for.
  std::pair<std::vector<std::uint64_t>, std::optional<os::Process>> other_holder_;
};

// Passes if a GET of `path` gets a status from 200 to 399.
Obstacle try_http(const Address& address, std::uint16_t port, const std::string& path,
                  TryTimeout& timeout);

// Passes if the command exits with 0.
Obstacle try_command(const std::vector<std::string>& command, TryTimeout& timeout);

// Blocks until a line of that attempt's output matches, and waits for the daemon whenever that is
// away. Throws if the output ends without a match.
void await_line(const std::string& task, unsigned attempt, const std::string& pattern);

}  // namespace tether::probe

// The tests of readiness that need a process. A try returns what stands in the way, as one line for
// a person, and nothing if the test holds.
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

// How long a try may take. It doubles when one has run out, so that a test that hangs is soon tried
// again and one that is merely slow passes in the end.
class Allowance {
 public:
  Clock::time_point deadline() const { return Clock::now() + time_; }
  // Returns the time that has run out, in words.
  std::string extend();

 private:
  std::chrono::seconds time_{2};
};

// For poll(2).
int milliseconds_until(Clock::time_point deadline);

// Where a listening socket can be reached.
struct Address {
  sockaddr_storage storage{};
  socklen_t size = 0;
};

// A descendant of the keeper listens on the port.
class PortTest {
 public:
  PortTest(std::uint16_t port, os::ProcessId keeper) : port_(port), keeper_(keeper) {}

  // If it holds, `addresses` gets those of the task's own sockets.
  Obstacle attempt(std::vector<Address>& addresses);

 private:
  std::uint16_t port_;
  os::ProcessId keeper_;
  // The search for a stranger is slow, so its result is kept with the inodes that it was for.
  std::pair<std::vector<std::uint64_t>, std::optional<os::Process>> stranger_;
};

// A GET of `path` gets a status from 200 to 399.
Obstacle try_http(const Address& address, std::uint16_t port, const std::string& path,
                  Allowance& allowance);

// The command exits with 0.
Obstacle try_command(const std::vector<std::string>& command, Allowance& allowance);

// Blocks until a line of that attempt's output matches, through any absence of the daemon. Throws
// if none ever will.
void await_line(const std::string& task, unsigned attempt, const std::string& pattern);

}  // namespace tether::probe

#include "daemon/runtime/ports.h"

#include <algorithm>
#include <cerrno>
#include <random>

#include "common/fd.h"
#include "common/os/socket.h"

namespace tether::runtime {
namespace {

// Below the range that Linux uses for outgoing connections: one of those could take a port in the
// seconds before the task binds it.
constexpr int kLowestPort = 15000;
constexpr int kPortCount = 32768 - kLowestPort;

}  // namespace

core::PortsAllocated allocate_ports(const core::AllocatePorts& request, const core::Core& core) {
  core::PortsAllocated allocated{.group = request.group};
  // From a random place, so that two daemons on one machine seldom choose alike.
  const auto start = static_cast<int>(std::random_device{}() % kPortCount);
  errno = EADDRINUSE;
  for (int i = 0; i < kPortCount && allocated.ports.size() < request.count; ++i) {
    const int port = kLowestPort + (start + i) % kPortCount;
    if (core.is_port_taken(port)) continue;
    if (os::is_port_free(port)) {
      allocated.ports.push_back(port);
    } else if (errno != EADDRINUSE) {
      break;
    }
  }
  if (allocated.ports.size() == request.count) return allocated;
  return {.group = request.group, .error = "cannot find a free port: " + common::error_text(errno)};
}

}  // namespace tether::runtime

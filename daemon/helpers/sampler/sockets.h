// What the kernel says of this network namespace's TCP and Unix sockets: see sock_diag(7).
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tether::sampler {

struct Socket {
  bool listens = false;
  bool is_tcp = false;
  std::string peer;            // Its other end, if that is on this machine.
  std::uint64_t received = 0;  // Over TCP, and read by its process.
  std::uint64_t sent = 0;      // Over TCP, and acknowledged.
};

// By the name that /proc gives to each: "socket:[1234]". Empty if the kernel does not tell.
using Sockets = std::map<std::string, Socket>;
Sockets read_sockets();

}  // namespace tether::sampler

#pragma once

#include <cstdint>
#include <memory>

#include "common/fd.h"
#include "server/rpc/exchange.h"

namespace tether::server {

// The gRPC server. It hands each call to its handler on the loop.
//
// It uses gRPC's completion queue, not its callback API. Behind that API, on Linux, are threads
// that wake every second and then sleep for 100 ms, so one in ten calls to an idle daemon would be
// late.
class Transport {
 public:
  Transport(const Daemon& daemon, std::uint64_t largest_request);
  ~Transport();

  // HOST:PORT, if it listens on TCP.
  std::string remote_address() const;

  // Serves a connection that has been accepted.
  void adopt(common::Fd connection);

  // Refuses the calls under way whose certificate Access now knows to be revoked.
  void end_revoked_calls();

  // Ends all calls as UNAVAILABLE, and calls `done` when gRPC has let go of them.
  void shut_down(runtime::Action done);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tether::server

// Makes calls to the daemon, and repeats them when the daemon goes away and comes back.
#pragma once

#include <grpcpp/client_context.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>

#include "client/src/connection/endpoint.h"
#include "client/src/connection/surroundings.h"
#include "tether/client.h"
#include "tether/v1/service.grpc.pb.h"

namespace tether::detail {

using Stub = v1::TetherService::Stub;
using Clock = std::chrono::steady_clock;

// One socket to one daemon.
struct Link {
  std::unique_ptr<Stub> stub;
  common::Fd socket;  // A copy of gRPC's descriptor, to see the daemon hang up. None over TCP.
  pid_t pid = 0;      // As in DialResult.
  bool has_warned = false;  // Guarded by the connection's mutex.
};

struct CallOptions {
  bool blocking = false;   // See Patience.
  bool repeatable = true;  // It may be sent again when its answer is lost.
  std::optional<Clock::time_point> deadline{};
  std::stop_token stop{};
  // As with Patience::always, whatever the client's is. An attempt may set it for those after it.
  bool patient = false;
};

// Throws the Error that stands for a status other than OK.
[[noreturn]] void throw_status(const grpc::Status& status);

class Connection {
 public:
  // One try at a call.
  using Attempt = std::function<grpc::Status(Stub&, grpc::ClientContext&)>;

  explicit Connection(ClientOptions options);

  const Endpoint& endpoint() const { return endpoint_; }

  // Makes attempts until one ends otherwise than with UNAVAILABLE. Throws unless it ends with OK.
  void call(const CallOptions& options, const Attempt& attempt);

  template <typename Request, typename Response>
  Response call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                const Request& request, const CallOptions& options = {}) {
    Response response;
    call(options, [&](Stub& stub, grpc::ClientContext& context) {
      return (stub.*method)(&context, request, &response);
    });
    return response;
  }

  // One try, with the daemon that runs now. UNAVAILABLE if none does. It never throws an Error.
  grpc::Status call_once(const CallOptions& options, const Attempt& attempt);

  template <typename Request, typename Response>
  grpc::Status call_once(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                      Response*),
                         const Request& request, const CallOptions& options = {}) {
    Response response;
    return call_once(options, [&](Stub& stub, grpc::ClientContext& context) {
      return (stub.*method)(&context, request, &response);
    });
  }

  // Unless `needs_folder`, the caller's working folder may have been removed.
  Surroundings default_surroundings(bool needs_folder = true) const;
  // For a call that has given the daemon tasks. See ClientOptions::on_warning.
  void warn_of_differences();
  // Passes a daemon's warning on, unless it is empty.
  void warn(const std::string& line) const;
  // Throws if the daemon is so old that it would ignore a start time, or the options of a restart.
  void require_scheduling();

  // Records that the daemon has answered. A stream calls this, since call() does so only at its
  // end.
  void note_answer();

  // The link to the daemon that runs now. Null if none does, with DialResult::error in `error`.
  std::shared_ptr<Link> link(int& error);
  // Makes the next call connect afresh.
  void drop(const std::shared_ptr<Link>& link);

 private:
  class Outage;

  std::shared_ptr<Link> reach(Outage& outage, bool patient);

  const ClientOptions options_;
  const Endpoint endpoint_;
  std::atomic<bool> answered_ = false;
  std::atomic<bool> told_waiting_ = false;
  std::mutex mutex_;
  std::shared_ptr<Link> link_;  // Guarded by mutex_.
};

}  // namespace tether::detail

// A gRPC call as its handler sees it. Handlers run on the loop, and may throw core::Refusal.
#pragma once

#include <memory>

#include "daemon/runtime/lifetime.h"
#include "daemon/runtime/logs/attempt_pruner.h"
#include "daemon/runtime/loop/call.h"
#include "daemon/runtime/supervisor.h"
#include "server/access/access.h"
#include "server/profiles/profile_jobs.h"

namespace tether::server {

// finish() sends `response` and ends the call. Whatever the call guards keeps it alive, so a
// guarded closure may refer to it by reference.
template <typename Request, typename Response>
class Unary : public runtime::Call {
 public:
  Request request;
  Response response;
};

// finish() sends `response` as the last message.
template <typename Request, typename Response>
class Streaming : public Unary<Request, Response> {
 public:
  // Sends `response` and clears it. `then` is called, guarded, once the client has made room for
  // more; no other message may be sent before that.
  virtual void write(runtime::Action then) = 0;
};

// Throws core::Refusal unless the caller is an admin.
inline void require_admin(const runtime::Call& call, const std::string& action) {
  if (!call.caller.is_admin)
    throw core::Refusal{core::Refusal::Code::denied, "only an admin may " + action};
}

// The request id with the caller's account in front, so that two users' ids never collide. Throws
// core::Refusal.
std::string own_request_id(const runtime::Call& call, const std::string& request_id);

// What handlers work with.
struct Daemon {
  runtime::Supervisor& supervisor;
  runtime::Lifetime& lifetime;
  runtime::AttemptPruner& pruner;
  ProfileJobs& profiles;
  Access& access;
  core::WallTime started_at;
  std::string remote_address{};
  std::string metrics_address{};

  // Finishes the call when all that it has changed or seen is committed.
  void finish_when_stored(runtime::Call& call) const {
    supervisor.journal().when_tried(call.guard([&call] { call.finish(); }));
  }
};

}  // namespace tether::server

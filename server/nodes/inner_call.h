// A call that the daemon makes to one of its own handlers.
#pragma once

#include <functional>

#include "server/rpc/handlers.h"

namespace tether::server {

template <typename Request, typename Response>
class InnerCall : public Streaming<Request, Response> {
 public:
  // Gets each message of a stream but the last, and is to call `then` later for the next.
  std::function<void(Response, runtime::Action then)> on_write;
  std::function<void(Response, const std::optional<core::Refusal>&)> on_done;

  // The call goes on for as long as the result is held.
  runtime::Hold start(const Daemon& daemon) {
    this->guard([&] { serve(daemon, *this); })();
    return runtime::hold_until([self = this->shared_from_this()] {
      self->refuse({core::Refusal::Code::wrong_state, "the question was withdrawn"});
    });
  }

  void write(runtime::Action then) override {
    const auto pass_on = on_write;  // It may end the call.
    pass_on(std::exchange(this->response, {}), this->guard(std::move(then)));
  }

 private:
  void on_end(const std::optional<core::Refusal>& refusal) override {
    on_write = nullptr;
    std::exchange(on_done, nullptr)(std::move(this->response), refusal);
  }
};

}  // namespace tether::server

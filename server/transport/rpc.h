// A Call on top of gRPC's completion queue. Only transport.cc includes this.
#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/async_unary_call.h>

#include <functional>
#include <memory>
#include <optional>

#include "server/rpc/exchange.h"

namespace tether::server {

// Each tag on the completion queue points to one of these, which is run on the loop.
using Completion = std::function<void(bool ok)>;

// A tag for one use.
inline void* tag_once(Completion completion) {
  auto* tag = new Completion;
  *tag = [tag, completion = std::move(completion)](bool ok) mutable {
    const Completion run = std::move(completion);
    delete tag;
    run(ok);
  };
  return tag;
}

grpc::Status to_status(const std::optional<core::Refusal>& refusal);

template <typename Request, typename Response>
class UnaryRpc : public Unary<Request, Response> {
 public:
  using Exchange = Unary<Request, Response>;

  grpc::ServerContext context;
  grpc::ServerAsyncResponseWriter<Response> responder{&context};
  Completion on_done;

 private:
  void on_end(const std::optional<core::Refusal>& refusal) override {
    responder.Finish(this->response, to_status(refusal),
                     tag_once([self = this->shared_from_this()](bool) {}));
  }
};

template <typename Request, typename Response>
class StreamingRpc : public Streaming<Request, Response> {
 public:
  using Exchange = Streaming<Request, Response>;

  grpc::ServerContext context;
  grpc::ServerAsyncWriter<Response> responder{&context};
  Completion on_done;

  void write(runtime::Action then) override {
    is_writing_ = true;
    responder.Write(this->response,
                    tag_once([this, then = this->guard(std::move(then))](bool ok) mutable {
                      is_writing_ = false;
                      if (status_) return send_status();
                      if (ok) then();
                    }));
    this->response = {};
  }

 private:
  void on_end(const std::optional<core::Refusal>& refusal) override {
    status_ = to_status(refusal);
    if (!is_writing_) send_status();
  }

  void send_status() {
    void* tag = tag_once([self = this->shared_from_this()](bool) {});
    if (status_->ok()) return responder.WriteAndFinish(this->response, {}, *status_, tag);
    responder.Finish(*status_, tag);
  }

  bool is_writing_ = false;
  std::optional<grpc::Status> status_;
};

}  // namespace tether::server

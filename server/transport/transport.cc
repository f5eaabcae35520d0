#include "server/transport/transport.h"

#include <absl/synchronization/mutex.h>
#include <fmt/format.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <thread>

#include "common/grpc/settings.h"
#include "common/text.h"
#include "server/nodes/routing.h"
#include "server/rpc/handlers.h"
#include "server/transport/health.grpc.pb.h"
#include "server/transport/rpc.h"
#include "tether/v1/service.grpc.pb.h"

namespace tether::server {
namespace {

using namespace std::chrono_literals;
using Code = core::Refusal::Code;
namespace health = grpc::health::v1;

// So many calls of one method may arrive between two turns of the loop without waiting.
constexpr int kCallsAwaited = 2;

grpc::StatusCode to_grpc(Code code) {
  switch (code) {
    case Code::invalid:
      return grpc::INVALID_ARGUMENT;
    case Code::not_found:
      return grpc::NOT_FOUND;
    case Code::exists:
      return grpc::ALREADY_EXISTS;
    case Code::wrong_state:
      return grpc::FAILED_PRECONDITION;
    case Code::over_limit:
      return grpc::RESOURCE_EXHAUSTED;
    case Code::damaged:
      return grpc::DATA_LOSS;
    case Code::unavailable:
      return grpc::UNAVAILABLE;
    case Code::deadlock:
      return grpc::ABORTED;
    case Code::timed_out:
      return grpc::DEADLINE_EXCEEDED;
    case Code::denied:
      return grpc::PERMISSION_DENIED;
    case Code::internal:
      break;
  }
  return grpc::INTERNAL;
}

core::Refusal going_away() { return {Code::unavailable, "the daemon is stopping"}; }

// The client libraries begin their user agent with "tether-pid/PID". 0 for any other client.
pid_t stated_pid(const grpc::ServerContext& context) {
  const auto found = context.client_metadata().find("user-agent");
  if (found == context.client_metadata().end()) return 0;
  const std::string agent{found->second.data(), found->second.size()};
  const std::string_view mark = "tether-pid/";
  return agent.starts_with(mark) ? static_cast<pid_t>(std::strtol(&agent[mark.size()], nullptr, 10))
                                 : 0;
}

// The caller's own, and those that it has sent along, in PEM form. Empty for a local caller.
std::string certificates_of(const grpc::ServerContext& context) {
  std::string text;
  const auto certified = context.auth_context();
  if (!certified) return text;
  for (const char* property : {"x509_pem_cert", "x509_pem_cert_chain"}) {
    for (const grpc::string_ref& pem : certified->FindPropertyValues(property)) {
      text.append(pem.data(), pem.size());
    }
  }
  return text;
}

// An adopted connection's peer is "fd:N". gRPC closes N only after the connection's last call has
// been destroyed, so while this call exists, N cannot have passed to someone else.
runtime::Caller caller_of(const grpc::ServerContext& context, Access& access) {
  const std::string peer = context.peer();
  if (peer.starts_with("fd:")) {
    runtime::Caller caller =
        access.local_caller(static_cast<int>(std::strtol(&peer[3], nullptr, 10)));
    // gVisor gives our own pid as the peer's. A daemon there serves only its own user, who can be
    // believed.
    static const pid_t own_pid = ::getpid();
    if (caller.pid == own_pid) caller.pid = stated_pid(context);
    return caller;
  }
  access.check_not_revoked(certificates_of(context));
  std::vector<std::string> names;
  if (const auto certificate = context.auth_context();
      certificate && certificate->IsPeerAuthenticated()) {
    for (const char* property : {"x509_common_name", "x509_subject_alternative_name"}) {
      for (const grpc::string_ref& name : certificate->FindPropertyValues(property)) {
        names.emplace_back(name.data(), name.size());
      }
    }
  }
  return access.remote_caller(names);
}

void listen_with_tls(grpc::ServerBuilder& builder, const Access::Tls& tls, int& port) {
  grpc::SslServerCredentialsOptions options{
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY};
  options.pem_root_certs = tls.authority;
  options.pem_key_cert_pairs = {{tls.key, tls.certificate}};
  builder.AddListeningPort(tls.listen, grpc::SslServerCredentials(options), &port);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // A host that is cut off closes no connection, so both ends ask whether the other is there.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000);
}

bool is_ours(const health::HealthCheckRequest& request) {
  return request.service().empty() || request.service() == v1::TetherService::service_full_name();
}

void serve(const Daemon& /*daemon*/,
           Unary<health::HealthCheckRequest, health::HealthCheckResponse>& call) {
  if (!is_ours(call.request)) throw core::Refusal{Code::not_found, "no such service"};
  call.response.set_status(health::HealthCheckResponse::SERVING);
  call.finish();
}

void serve(const Daemon& /*daemon*/,
           Streaming<health::HealthCheckRequest, health::HealthCheckResponse>& call) {
  call.response.set_status(is_ours(call.request) ? health::HealthCheckResponse::SERVING
                                                 : health::HealthCheckResponse::SERVICE_UNKNOWN);
  call.write([] {});
}

template <typename Request, typename Responder>
struct RpcFor;
template <typename Request, typename Response>
struct RpcFor<Request, grpc::ServerAsyncResponseWriter<Response>> {
  using Type = UnaryRpc<Request, Response>;
};
template <typename Request, typename Response>
struct RpcFor<Request, grpc::ServerAsyncWriter<Response>> {
  using Type = StreamingRpc<Request, Response>;
};

}  // namespace

grpc::Status to_status(const std::optional<core::Refusal>& refusal) {
  if (!refusal) return grpc::Status::OK;
  // The message travels in a header, percent-encoded, and clients take 8 KiB of those.
  return {to_grpc(refusal->code), common::shorten(common::to_utf8(refusal->what()), 2000)};
}

class Transport::Impl {
 public:
  Impl(const Daemon& daemon, std::uint64_t largest_request)
      : daemon_(daemon), loop_(daemon.supervisor.loop()), patience_(loop_) {
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.SetMaxReceiveMessageSize(static_cast<int>(largest_request));
    // For the thread that serves reflection, which would otherwise wake up to do nothing.
    builder.SetSyncServerOption(grpc::ServerBuilder::CQ_TIMEOUT_MSEC, 24 * 3600 * 1000);
    common::tune_grpc([&](const char* key, int value) { builder.AddChannelArgument(key, value); });
    builder.RegisterService(&service_);
    builder.RegisterService(&health_);
    const std::optional<Access::Tls>& tls = daemon.access.tls();
    int port = 0;
    if (tls) listen_with_tls(builder, *tls, port);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (tls && port == 0) {
      throw std::runtime_error{"cannot listen on " + tls->listen +
                               " (remote.listen): the address is in use or not this machine's, or "
                               "the key does not go with the certificate"};
    }
    if (tls)
      remote_address = fmt::format("{}{}", tls->listen.substr(0, tls->listen.rfind(':') + 1), port);
    if (!server_) throw std::runtime_error{"cannot start the gRPC server"};
    for (int i = 0; i < kCallsAwaited; ++i) await_all();
    poller_ = std::thread{[this] { poll(); }};
  }

  ~Impl() {
    for (std::thread* thread : {&closer_, &poller_}) {
      if (thread->joinable()) thread->join();
    }
  }

  void adopt(common::Fd connection) {
    grpc::AddInsecureChannelFromFd(server_.get(), connection.release());
  }

  void shut_down(runtime::Action done) {
    done_ = std::move(done);
    // A client that does not read never lets its call end by itself.
    patience_.start(200ms, [this] { close(); });
    for (const auto& [call, context] : std::map{calls_}) call->refuse(going_away());
    if (calls_.empty()) close();
  }

  void end_revoked_calls() {
    for (const auto& [call, context] : std::map{calls_}) {
      if (!call->caller.is_remote) continue;
      call->guard([&, of = context] { daemon_.access.check_not_revoked(certificates_of(*of)); })();
    }
  }

  std::string remote_address;

 private:
  void await_all() {
    using Methods = v1::TetherService::AsyncService;
    await(service_, &Methods::RequestSubmit);
    await(service_, &Methods::RequestAddTask);
    await(service_, &Methods::RequestAddItems);
    await(service_, &Methods::RequestApply);
    await(service_, &Methods::RequestScale);
    await(service_, &Methods::RequestWaitReady);
    await(service_, &Methods::RequestGetGroup);
    await(service_, &Methods::RequestListGroups);
    await(service_, &Methods::RequestWait);
    await(service_, &Methods::RequestInterrupt);
    await(service_, &Methods::RequestSignal);
    await(service_, &Methods::RequestPause);
    await(service_, &Methods::RequestResume);
    await(service_, &Methods::RequestRemove);
    await(service_, &Methods::RequestReadLogs);
    await(service_, &Methods::RequestAcknowledgeLogs);
    await(service_, &Methods::RequestWriteInput);
    await(service_, &Methods::RequestResizeTerminal);
    await(service_, &Methods::RequestAttachTerminal);
    await(service_, &Methods::RequestWriteKeys);
    await(service_, &Methods::RequestGetSurroundings);
    await(service_, &Methods::RequestReadEvents);
    await(service_, &Methods::RequestRestart);
    await(service_, &Methods::RequestJoin);
    await(service_, &Methods::RequestLeave);
    await(service_, &Methods::RequestRenew);
    await(service_, &Methods::RequestReportFailure);
    await(service_, &Methods::RequestWatchGuards);
    await(service_, &Methods::RequestAddResource);
    await(service_, &Methods::RequestReleaseResource);
    await(service_, &Methods::RequestAcquireLock);
    await(service_, &Methods::RequestReleaseLock);
    await(service_, &Methods::RequestListLocks);
    await(service_, &Methods::RequestTakeStacks);
    await(service_, &Methods::RequestGetStacks);
    await(service_, &Methods::RequestTakeProfile);
    await(service_, &Methods::RequestSetQueue);
    await(service_, &Methods::RequestInterruptQueue);
    await(service_, &Methods::RequestRemoveQueue);
    await(service_, &Methods::RequestRestartChain);
    await(service_, &Methods::RequestListQueues);
    await(service_, &Methods::RequestGetDaemon);
    await(service_, &Methods::RequestShutdown);
    await(health_, &health::Health::AsyncService::RequestCheck);
    await(health_, &health::Health::AsyncService::RequestWatch);
  }

  // Waits for one call of a method.
  template <typename Host, typename Base, typename Request, typename Responder>
  void await(Host& service,
             void (Base::*method)(grpc::ServerContext*, Request*, Responder*,
                                  grpc::CompletionQueue*, grpc::ServerCompletionQueue*, void*)) {
    using Rpc = typename RpcFor<Request, Responder>::Type;
    const auto rpc = std::make_shared<Rpc>();
    // This tag comes only for a call that has started, and so is among `calls_`.
    rpc->on_done = [this, call = rpc.get()](bool) { on_done(call->shared_from_this()); };
    rpc->context.AsyncNotifyWhenDone(&rpc->on_done);
    ++awaited_;
    void* tag = tag_once([this, &service, method, rpc](bool ok) {
      --awaited_;
      if (!ok) return close_queue_if_idle();
      if (!closer_.joinable()) await(service, method);
      calls_.emplace(rpc, &rpc->context);
      rpc->guard([&] {
        if (done_) throw going_away();
        rpc->caller = caller_of(rpc->context, daemon_.access);
        rpc->keep(daemon_.access.count_call(rpc->caller));
        rpc->keep(daemon_.lifetime.hold_busy());
        typename Rpc::Exchange& call = *rpc;
        if (!route_to_nodes(daemon_, call)) serve(daemon_, call);
      })();
    });
    (service.*method)(&rpc->context, &rpc->request, &rpc->responder, queue_.get(), queue_.get(),
                      tag);
  }

  void on_done(const std::shared_ptr<runtime::Call>& call) {
    call->refuse({Code::unavailable, "the client has gone"});
    calls_.erase(call);
    if (done_ && calls_.empty()) close();
    close_queue_if_idle();
  }

  void poll() {
    void* tag = nullptr;
    for (bool ok = false; queue_->Next(&tag, &ok);) {
      loop_.post([tag, ok] { (*static_cast<Completion*>(tag))(ok); });
    }
    loop_.post([this] { done_(); });
  }

  // Shutdown() returns only when every call has been destroyed, which takes the loop.
  void close() {
    patience_.cancel();
    if (closer_.joinable()) return;
    closer_ = std::thread{[this] {
      server_->Shutdown(gpr_inf_past(GPR_CLOCK_MONOTONIC));
      loop_.post([this] {
        is_closed_ = true;
        close_queue_if_idle();
      });
    }};
  }

  // Nothing may be started on a queue that has been shut down.
  void close_queue_if_idle() {
    if (awaited_ == 0 && calls_.empty() && std::exchange(is_closed_, false)) queue_->Shutdown();
  }

  const Daemon& daemon_;
  runtime::Loop& loop_;
  v1::TetherService::AsyncService service_;
  health::Health::AsyncService health_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::map<std::shared_ptr<runtime::Call>, const grpc::ServerContext*> calls_;
  int awaited_ = 0;
  bool is_closed_ = false;
  runtime::Action done_;
  runtime::Timer patience_;
  std::thread poller_;
  std::thread closer_;
};

Transport::Transport(const Daemon& daemon, std::uint64_t largest_request)
    : impl_(std::make_unique<Impl>(daemon, largest_request)) {}

Transport::~Transport() = default;

std::string Transport::remote_address() const { return impl_->remote_address; }

void Transport::adopt(common::Fd connection) { impl_->adopt(std::move(connection)); }

void Transport::end_revoked_calls() { impl_->end_revoked_calls(); }

void Transport::shut_down(runtime::Action done) { impl_->shut_down(std::move(done)); }

}  // namespace tether::server

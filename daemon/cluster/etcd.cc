#include "daemon/cluster/etcd.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <mutex>
#include <stop_token>

#include "common/text.h"
#include "daemon/cluster/etcd.grpc.pb.h"
#include "daemon/cluster/job_certificate.h"

namespace tether::cluster {
namespace {

namespace pb = etcdserverpb;

constexpr core::Duration kShortestCall = std::chrono::seconds{1};
constexpr core::Duration kLongestCall = std::chrono::seconds{5};

Change change_of(const pb::Entry& entry, bool is_deletion) {
  return {entry.key(), is_deletion ? std::nullopt : std::optional{entry.value()},
          entry.create_revision(), entry.mod_revision()};
}

void fill(pb::PutRequest& put, const std::string& key, const std::string& value,
          std::int64_t lease) {
  put.set_key(key);
  put.set_value(value);
  put.set_lease(lease);
}

bool says(const grpc::Status& status, const char* words) {
  return status.error_message().find(words) != std::string::npos;
}

// Why etcd and this node do not accept each other. Empty for any other failure.
std::string refusal_in(const grpc::Status& status, const core::Rendezvous& rendezvous) {
  if (rendezvous.is_private() && says(status, "Ssl handshake failed")) {
    return "the server there does not have this node's job key. Give all nodes the same "
           "TETHER_JOB_KEY, or a shared home; if they have that, another program has taken the "
           "port";
  }
  if (says(status, "user name is empty")) {
    return "etcd wants a user; set ETCDCTL_USER to NAME:PASSWORD";
  }
  if (says(status, "authentication failed")) {
    return "etcd knows no user " + common::in_quotes(rendezvous.user) + " with that password";
  }
  if (status.error_code() == grpc::PERMISSION_DENIED) {
    return "etcd does not let this user read and write the keys below /tether/" + rendezvous.job +
           "/";
  }
  return "";
}

}  // namespace

class Etcd::Impl {
 public:
  explicit Impl(core::Rendezvous rendezvous) : rendezvous_(std::move(rendezvous)) {}

  // `attempt` gets a channel and a context, and returns a status.
  template <typename Attempt>
  void call(Attempt attempt, bool is_endless = false) {
    const std::shared_ptr<Line> line = current();
    grpc::ClientContext context;
    if (const std::string token = token_for(*line); !token.empty()) {
      context.AddMetadata("token", token);
    }
    // A member that has lost its quorum is to say so, and not to leave us waiting.
    context.AddMetadata("hasleader", "true");
    if (!is_endless) {
      context.set_deadline(std::chrono::system_clock::now() +
                           std::clamp(rendezvous_.lease / 6, kShortestCall, kLongestCall));
    }
    const std::stop_callback cancel{line->broken.get_token(), [&] { context.TryCancel(); }};
    const grpc::Status status = attempt(line->channel, context);
    if (!status.ok()) fail(*line, status);
  }

  void close() {
    const std::lock_guard lock{mutex_};
    is_closed_ = true;
    if (line_) line_->broken.request_stop();
  }

 private:
  // A channel to one member. When one call on it fails, all do: a watch would never notice by
  // itself that its member is cut off.
  struct Line {
    std::shared_ptr<grpc::Channel> channel;
    std::string endpoint;
    std::stop_source broken{};
    std::mutex logging_in{};
    std::optional<std::string> token{};  // Once it has logged in. Empty if etcd has no users.
  };

  // A token that has expired fails a call, and so the line. The next line then gets a new one.
  std::string token_for(Line& line) const {
    if (rendezvous_.user.empty()) return "";
    const std::lock_guard lock{line.logging_in};
    if (line.token) return *line.token;
    pb::AuthenticateRequest request;
    request.set_name(rendezvous_.user);
    request.set_password(rendezvous_.password);
    pb::AuthenticateResponse response;
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kLongestCall);
    const std::stop_callback cancel{line.broken.get_token(), [&] { context.TryCancel(); }};
    const grpc::Status status =
        pb::Auth::Stub{line.channel}.Authenticate(&context, request, &response);
    if (!status.ok() && !says(status, "authentication is not enabled")) fail(line, status);
    return line.token.emplace(response.token());
  }

  [[noreturn]] void fail(Line& line, const grpc::Status& status) const {
    line.broken.request_stop();
    if (status.error_code() == grpc::CANCELLED) throw EtcdError{""};
    if (const std::string refusal = refusal_in(status, rendezvous_); !refusal.empty()) {
      throw EtcdError{line.endpoint + ": " + refusal, true};
    }
    const std::string& text = status.error_message();
    const std::size_t last =
        status.error_code() == grpc::UNAVAILABLE ? text.rfind(": ") : std::string::npos;
    throw EtcdError{line.endpoint + ": " +
                    (last == std::string::npos ? text : text.substr(last + 2))};
  }

  std::shared_ptr<grpc::ChannelCredentials> make_credentials() const {
    if (!rendezvous_.uses_tls) return grpc::InsecureChannelCredentials();
    if (!rendezvous_.is_private()) {
      return grpc::SslCredentials(
          {rendezvous_.authority, rendezvous_.key, rendezvous_.certificate});
    }
    const std::optional<JobCertificate> job = make_job_certificate(rendezvous_.job_key);
    if (!job) throw EtcdError{"OpenSSL cannot make a certificate from the job key", true};
    return grpc::SslCredentials({job->certificate, job->key, job->certificate});
  }

  std::shared_ptr<Line> current() {
    const std::lock_guard lock{mutex_};
    if (is_closed_) throw EtcdError{""};
    if (line_ && !line_->broken.stop_requested()) return line_;
    const std::string& endpoint = rendezvous_.endpoints[turn_++ % rendezvous_.endpoints.size()];
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetMaxReceiveMessageSize(256 << 20);
    if (rendezvous_.is_private()) arguments.SetSslTargetNameOverride(kJobCertificateName);
    if (!credentials_) credentials_ = make_credentials();
    line_ = std::make_shared<Line>();
    line_->channel = grpc::CreateCustomChannel("dns:///" + endpoint, credentials_, arguments);
    line_->endpoint = endpoint;
    return line_;
  }

  const core::Rendezvous rendezvous_;
  std::mutex mutex_;
  std::shared_ptr<grpc::ChannelCredentials> credentials_;
  std::shared_ptr<Line> line_;
  std::size_t turn_ = 0;
  bool is_closed_ = false;
};

Etcd::Etcd(const core::Rendezvous& rendezvous) : impl_(std::make_unique<Impl>(rendezvous)) {}

Etcd::~Etcd() = default;

void Etcd::grant(std::int64_t lease, core::Duration length) {
  pb::GrantRequest request;
  request.set_id(lease);
  request.set_seconds(std::chrono::ceil<std::chrono::seconds>(length).count());
  impl_->call([&](const auto& channel, grpc::ClientContext& context) {
    pb::Answer answer;
    const grpc::Status status = pb::Lease::Stub{channel}.LeaseGrant(&context, request, &answer);
    return status.error_code() == grpc::FAILED_PRECONDITION ? grpc::Status::OK
                                                            : grpc::Status{status};
  });
}

bool Etcd::keep_alive(std::int64_t lease) {
  pb::KeepAliveRequest request;
  request.set_id(lease);
  pb::KeepAliveResponse response;
  impl_->call([&](const auto& channel, grpc::ClientContext& context) {
    pb::Lease::Stub stub{channel};
    const auto stream = stub.LeaseKeepAlive(&context);
    const bool is_answered = stream->Write(request) && stream->Read(&response);
    stream->WritesDone();
    const grpc::Status status = stream->Finish();
    if (is_answered) return grpc::Status::OK;
    return status.ok() ? grpc::Status{grpc::UNAVAILABLE, "no answer"} : grpc::Status{status};
  });
  return response.seconds() > 0;
}

std::int64_t Etcd::put(const std::string& key, const std::string& value, std::int64_t lease) {
  pb::PutRequest request;
  fill(request, key, value, lease);
  pb::Answer answer;
  impl_->call([&](const auto& channel, grpc::ClientContext& context) {
    return pb::KV::Stub{channel}.Put(&context, request, &answer);
  });
  return answer.header().revision();
}

void Etcd::put(const GuardedPut& put, std::int64_t lease) {
  using Condition = pb::TxnRequest::Condition;
  pb::TxnRequest request;
  Condition& condition = *request.add_conditions();
  if (put.folder.empty()) {
    condition.set_key(put.key);
    condition.set_version(0);
  } else {
    condition.set_key(put.folder + "/");
    condition.set_range_end(put.folder + "0");  // The character after "/".
    condition.set_target(Condition::MOD);
    condition.set_relation(Condition::LESS);
    condition.set_mod_revision(put.revision + 1);
  }
  fill(*request.add_on_success()->mutable_put(), put.key, put.value, lease);
  impl_->call([&](const auto& channel, grpc::ClientContext& context) {
    pb::Answer answer;
    return pb::KV::Stub{channel}.Txn(&context, request, &answer);
  });
}

void Etcd::follow(const std::string& folder, const OnChanges& on_changes, const FirstNames& first,
                  const std::stop_token& stop) {
  pb::RangeRequest range;
  range.set_key(folder + "/" + first.listed);
  range.set_range_end(folder + "0");  // The character after "/".
  pb::RangeResponse listing;
  impl_->call([&](const auto& channel, grpc::ClientContext& context) {
    return pb::KV::Stub{channel}.Range(&context, range, &listing);
  });
  std::vector<Change> changes;
  for (const pb::Entry& entry : listing.entries()) changes.push_back(change_of(entry, false));
  on_changes(std::exchange(changes, {}), listing.header().revision());

  pb::WatchRequest request;
  request.mutable_create()->set_key(folder + "/" + first.watched);
  request.mutable_create()->set_range_end(range.range_end());
  request.mutable_create()->set_start_revision(listing.header().revision() + 1);
  const auto watch = [&](const auto& channel, grpc::ClientContext& context) {
    const std::stop_callback cancel{stop, [&] { context.TryCancel(); }};
    pb::Watch::Stub stub{channel};
    const auto stream = stub.Watch(&context);
    stream->Write(request);
    for (pb::WatchResponse news; stream->Read(&news) && !news.canceled();) {
      for (const auto& event : news.events())
        changes.push_back(change_of(event.entry(), event.is_deletion()));
      if (!changes.empty()) on_changes(std::exchange(changes, {}), 0);
    }
    context.TryCancel();
    const grpc::Status status = stream->Finish();
    if (stop.stop_requested()) return grpc::Status{};
    return status.ok() ? grpc::Status::CANCELLED : grpc::Status{status};
  };
  impl_->call(watch, true);
}

void Etcd::close() { impl_->close(); }

}  // namespace tether::cluster

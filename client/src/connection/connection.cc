#include "client/src/connection/connection.h"

#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>

#include <fmt/format.h>
#include "client/src/connection/differences.h"
#include "common/grpc/settings.h"
#include "common/text.h"
#include "common/unix_socket.h"
#include "tether/error.h"

namespace tether::detail {
namespace {

using namespace std::chrono_literals;

constexpr int kLargestAnswer = 64 << 20;
// How long a call without patience waits for a killed daemon to come back, and for one that is
// starting or exiting to get done.
constexpr Clock::duration kRevivalTime = 5s;
constexpr Clock::duration kStartTime = 15s;
constexpr Clock::duration kQuietTime = 1s;
constexpr Clock::duration kLongestPause = 500ms;

ErrorCode error_code(grpc::StatusCode code) {
  constexpr std::pair<grpc::StatusCode, ErrorCode> kCodes[] = {
      {grpc::INVALID_ARGUMENT, ErrorCode::invalid_argument},
      {grpc::NOT_FOUND, ErrorCode::not_found},
      {grpc::ALREADY_EXISTS, ErrorCode::already_exists},
      {grpc::FAILED_PRECONDITION, ErrorCode::failed_precondition},
      {grpc::RESOURCE_EXHAUSTED, ErrorCode::resource_exhausted},
      {grpc::PERMISSION_DENIED, ErrorCode::permission_denied},
      {grpc::UNAUTHENTICATED, ErrorCode::permission_denied},
      {grpc::DATA_LOSS, ErrorCode::data_loss},
      {grpc::UNAVAILABLE, ErrorCode::unavailable},
      {grpc::DEADLINE_EXCEEDED, ErrorCode::deadline_exceeded},
      {grpc::CANCELLED, ErrorCode::cancelled},
      {grpc::ABORTED, ErrorCode::deadlock},
      {grpc::UNIMPLEMENTED, ErrorCode::unimplemented}};
  for (const auto& [theirs, ours] : kCodes) {
    if (theirs == code) return ours;
  }
  return ErrorCode::internal;
}

bool has_hung_up(const Link& link) { return common::peer_hangs_up(link.socket.get(), 0); }

grpc::ChannelArguments channel_arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLargestAnswer);
  common::tune_grpc([&](const char* key, int value) { arguments.SetInt(key, value); });
  return arguments;
}

std::shared_ptr<Link> make_link(DialResult dialled) {
  common::Fd copy{::fcntl(dialled.socket.get(), F_DUPFD_CLOEXEC, 3)};
  if (!copy) {
    throw Error(ErrorCode::resource_exhausted,
                "cannot connect to the daemon: " + common::error_text(errno));
  }
  grpc::ChannelArguments arguments = channel_arguments();
  // For a daemon whose kernel does not tell it.
  arguments.SetUserAgentPrefix(fmt::format("tether-pid/{}", ::getpid()));
  auto channel =
      grpc::CreateCustomInsecureChannelFromFd("tetherd", dialled.socket.release(), arguments);
  return std::make_shared<Link>(
      Link{v1::TetherService::NewStub(channel), std::move(copy), dialled.pid});
}

grpc::Status try_once(Link& link, const CallOptions& options, const Connection::Attempt& attempt) {
  grpc::ClientContext context;
  if (options.deadline) {
    context.set_deadline(std::chrono::system_clock::now() + (*options.deadline - Clock::now()));
  }
  const std::stop_callback cancel{options.stop, [&] { context.TryCancel(); }};
  return attempt(*link.stub, context);
}

}  // namespace

void throw_status(const grpc::Status& status) {
  if (status.error_code() == grpc::UNIMPLEMENTED && status.error_message().empty()) {
    throw Error(ErrorCode::unimplemented,
                "the daemon is too old for this request; `tether daemon stop --keep-tasks` makes "
                "way for a newer one");
  }
  // gRPC refuses such a request in its own words, before the daemon sees it.
  if (status.error_code() == grpc::RESOURCE_EXHAUSTED &&
      status.error_message().starts_with("Received message larger than max")) {
    const std::string& text = status.error_message();
    throw Error(ErrorCode::resource_exhausted,
                fmt::format("the request has more bytes than the daemon takes {}; split the work, "
                            "or raise limits.request_size in tetherd.toml",
                            text.substr(std::min(text.find('('), text.size()))));
  }
  throw Error(error_code(status.error_code()), status.error_message());
}

// The time that one call spends without a daemon.
class Connection::Outage {
 public:
  explicit Outage(const CallOptions& options) : options_(options) {}

  Clock::duration length() const { return Clock::now() - began_; }
  void restart() { began_ = Clock::now(); }

  // Sleeps for longer as the outage goes on. Throws when the caller wants to wait no more.
  void pause() const {
    Clock::time_point until =
        Clock::now() + std::clamp<Clock::duration>(length() / 4, 1ms, kLongestPause);
    if (options_.deadline) until = std::min(until, *options_.deadline);
    std::mutex mutex;
    std::unique_lock lock{mutex};
    std::condition_variable_any{}.wait_until(lock, options_.stop, until, [] { return false; });
    if (options_.stop.stop_requested()) throw Error(ErrorCode::cancelled, "the call was cancelled");
    if (options_.deadline && Clock::now() >= *options_.deadline) {
      throw Error(ErrorCode::deadline_exceeded, "the time ran out while no daemon answered");
    }
  }

 private:
  const CallOptions& options_;
  Clock::time_point began_ = Clock::now();
};

Connection::Connection(ClientOptions options) : options_(std::move(options)), endpoint_(options_) {}

void Connection::call(const CallOptions& options, const Attempt& attempt) {
  bool patient = options.patient || options_.patience == Patience::always ||
                 (options_.patience == Patience::after_first_answer && answered_);
  Outage outage{options};
  for (;;) {
    const std::shared_ptr<Link> current = reach(outage, patient);
    const Clock::time_point sent = Clock::now();
    const grpc::Status status = try_once(*current, options, attempt);
    if (status.ok()) return note_answer();
    if (options.stop.stop_requested()) throw Error(ErrorCode::cancelled, "the call was cancelled");
    // A server that shuts down cancels the calls that it still has.
    if (status.error_code() != grpc::UNAVAILABLE && status.error_code() != grpc::CANCELLED) {
      throw_status(status);
    }
    drop(current);
    // If a remote daemon has never answered, the address or a certificate is probably wrong, and
    // waiting would not help.
    if (endpoint_.remote() && !answered_) endpoint_.remote()->fail(status.error_message());
    if (!options.repeatable) {
      throw Error(ErrorCode::unavailable,
                  "the daemon went away before it answered, so the request may or may not have "
                  "been carried out");
    }
    patient = patient || options.blocking || options.patient;
    if (Clock::now() - sent > kQuietTime) outage.restart();
    if (!patient && outage.length() > kStartTime) {
      throw Error(ErrorCode::unavailable,
                  fmt::format("the daemon at {} does not answer: {}",
                              common::printable(endpoint_.address()), status.error_message()));
    }
    outage.pause();
  }
}

grpc::Status Connection::call_once(const CallOptions& options, const Attempt& attempt) {
  try {
    int error = 0;
    if (const auto current = link(error)) return try_once(*current, options, attempt);
    return {grpc::UNAVAILABLE, "no daemon runs"};
  } catch (const Error& error) {
    return {grpc::UNAVAILABLE, error.what()};
  }
}

std::shared_ptr<Link> Connection::reach(Outage& outage, bool patient) {
  for (;; outage.pause()) {
    int error = 0;
    if (auto current = link(error)) return current;

    const bool starts =
        endpoint_.can_start() && (error == ECONNREFUSED || (error == ENOENT && !patient));
    std::string obstacle;
    if (starts) {
      try {
        obstacle = endpoint_.start(patient);
      } catch (const Error& failure) {
        if (!patient) throw;
        obstacle = failure.what();
      }
      if (auto current = link(error)) return current;
    }

    const std::string problem = fmt::format(
        "{} at {}{}", error == EAGAIN ? "too many clients wait for the daemon" : "no daemon runs",
        common::printable(endpoint_.address()), obstacle.empty() ? "" : ": " + obstacle);
    if (!patient) {
      if ((error == ENOENT && !starts) || outage.length() > (starts ? kStartTime : kRevivalTime)) {
        throw Error(ErrorCode::unavailable, problem);
      }
    } else if (options_.on_waiting && outage.length() > kQuietTime &&
               !told_waiting_.exchange(true)) {
      options_.on_waiting(problem);
    }
  }
}

Surroundings Connection::default_surroundings(bool needs_folder) const {
  if (endpoint_.remote()) return {};
  return needs_folder ? Surroundings::current() : current_surroundings();
}

void Connection::warn_of_differences() {
  std::unique_lock lock{mutex_};
  const std::shared_ptr<Link> current = link_;
  if (!current || !current->socket || std::exchange(current->has_warned, true)) return;
  lock.unlock();
  for (const std::string& line : daemon_differences(current->socket.get(), !endpoint_.has_home())) {
    warn(line);
  }
}

void Connection::warn(const std::string& line) const {
  if (line.empty()) return;
  if (options_.on_warning) return options_.on_warning(line);
  common::write_all(STDERR_FILENO, "tether: " + line + "\n");
}

void Connection::require_scheduling() {
  if (!call(&Stub::GetDaemon, v1::GetDaemonRequest{}).can_schedule()) {
    throw_status({grpc::UNIMPLEMENTED, ""});
  }
}

void Connection::note_answer() {
  answered_ = true;
  told_waiting_ = false;
}

std::shared_ptr<Link> Connection::link(int& error) {
  const std::lock_guard lock{mutex_};
  if (link_ && !has_hung_up(*link_)) return link_;
  if (endpoint_.remote()) {
    grpc::ChannelArguments arguments = channel_arguments();
    return link_ = std::make_shared<Link>(
               Link{v1::TetherService::NewStub(endpoint_.remote()->open(arguments))});
  }
  DialResult dialled = endpoint_.dial();
  error = dialled.error;
  if (!dialled.socket) return nullptr;
  // The old link is kept until the new one exists, since gRPC shuts down with its last channel.
  link_ = make_link(std::move(dialled));
  return link_;
}

void Connection::drop(const std::shared_ptr<Link>& link) {
  const std::lock_guard lock{mutex_};
  if (link_ == link && !has_hung_up(*link)) link_.reset();
}

}  // namespace tether::detail

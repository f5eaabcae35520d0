#include "client/src/member/membership.h"

#include <sys/prctl.h>

#include <bit>

#include <fmt/format.h>
#include "client/src/connection/connection.h"
#include "client/src/wire/convert.h"

namespace tether::detail {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRejoinPause = 500ms;
constexpr Duration kRenewSpacing = 50ms;
// How long a daemon that does not answer can hold up a guard.
constexpr Duration kAnnounceTime = 1s;
constexpr Duration kAbsenceCheck = 100ms;

v1::JoinRequest join_request(const Connection& connection, const Place& place,
                             const MemberOptions& options) {
  v1::JoinRequest request;
  if (place.inside) {
    request.mutable_inside()->set_task(checked_text(place.inside->target(), "the task"));
    request.mutable_inside()->set_attempt(place.inside->attempt);
  }
  if (place.outside) request.set_outside(checked_text(*place.outside, "the group name"));
  if (place.open != nullptr) {
    *request.mutable_open() = to_wire(*place.open);
    if (!place.open->surroundings) {
      *request.mutable_open()->mutable_surroundings() =
          to_wire(connection.default_surroundings(uses_inherited_folder(*place.open)));
    }
  }
  request.set_name(checked_text(options.name, "the member's name"));
  request.set_stand_in_pid(options.stand_in_pid);
  request.set_request_id(random_request_id());
  return request;
}

// Whether the daemon has refused the member itself, and not merely had trouble of its own.
bool is_final(const Error& error) {
  return error.code() == ErrorCode::not_found || error.code() == ErrorCode::permission_denied ||
         error.code() == ErrorCode::failed_precondition;
}

}  // namespace

std::shared_ptr<Membership> Membership::join(const Client& client, const Place& place,
                                             const MemberOptions& options) {
  const v1::JoinRequest request = join_request(*client.connection_, place, options);
  auto self = std::make_shared<Membership>(client);
  if (place.inside) self->task_link_.emplace();
  self->stop_ = std::make_shared<Stop>(
      [weak = self->weak_from_this()](std::uint64_t id, const std::string& error) {
        if (const auto member = weak.lock()) member->report_callback(id, error);
      });

  const auto joined = std::make_shared<std::promise<void>>();
  std::future<void> outcome = joined->get_future();
  std::vector<std::thread>& threads = self->own_threads_;
  try {
    threads.push_back(
        start_thread("tether-outbox", [self] { self->outbox_.run(self->gone_.get_token()); }));
    threads.push_back(
        start_thread("tether-member", [self, request, joined] { self->follow(request, *joined); }));
    outcome.get();
    if (place.open != nullptr) client.connection_->warn_of_differences();
    if (self->lease_ || (self->group_ != 0 && !place.inside)) {
      threads.push_back(start_thread("tether-renew", [self] { self->keep_renewing(); }));
    }
  } catch (...) {
    self->gone_.request_stop();
    for (std::thread& thread : threads) thread.join();
    throw;
  }
  return self;
}

void Membership::throw_if_inherited() const {
  if (!is_inherited()) return;
  throw Error(ErrorCode::failed_precondition,
              "a forked child does not inherit a member; it can join for itself after exec");
}

void Membership::throw_if_over() const {
  if (left_) throw Error(ErrorCode::failed_precondition, "the member has left");
  if (is_over()) throw Stopped{*stop_->wait({})};
}

void Membership::require_group(std::string_view for_what) const {
  if (group_ != 0) return;
  throw Error(ErrorCode::failed_precondition,
              fmt::format("a member without a group has no {}; join or open one", for_what));
}

Group Membership::group() const {
  require_group("group to give");
  return client_.group(group_);
}

bool Membership::has_daemon() const {
  try {
    int error = 0;
    return connection().link(error) != nullptr;
  } catch (const Error&) {
    return false;
  }
}

// ---- Following the daemon

void Membership::follow(v1::JoinRequest request, std::promise<void>& joined) {
  // Until the first answer, the client's own patience holds, and a daemon may be started.
  CallOptions options{.stop = gone_.get_token()};
  const auto stream = [&](Stub& stub, grpc::ClientContext& context) {
    if (id_ == 0) asked_to_join_ = Clock::now();
    const auto reader = stub.Join(&context, request);
    v1::JoinResponse state;
    for (bool is_first = true; reader->Read(&state); is_first = false) {
      const bool is_new = id_ == 0;
      if (is_new) store_identity(state);
      if (is_first) connection().note_answer();
      if (is_first && !is_new) announce_guards_later();
      if (const std::uint64_t ticket = is_first ? unstored_release_.load() : 0)
        release_lock_later(ticket);
      take(state);
      if (is_new) joined.set_value();
    }
    if (id_ != 0) {
      request.set_member(id_);
      options.patient = true;
    }
    return reader->Finish();
  };

  do {
    try {
      connection().call(options, stream);
      if (id_ == 0) throw Error(ErrorCode::internal, "the daemon gave no answer to a Join");
      break;
    } catch (const Error& error) {
      if (id_ == 0) return joined.set_exception(std::current_exception());
      if (is_final(error)) break;
    }
  } while (sleep_for(kRejoinPause, options.stop));
  lose("the daemon no longer knows this member");
}

void Membership::store_identity(const v1::JoinResponse& state) {
  id_ = state.member();
  group_ = state.group();
  task_ = state.task();
  if (state.has_lease()) lease_ = from_wire(state.lease());
}

void Membership::take(const v1::JoinResponse& state) {
  if (state.tracer_pid() != 0 && state.tracer_pid() != tracer_) {
    tracer_ = state.tracer_pid();
    ::prctl(PR_SET_PTRACER, tracer_, 0, 0, 0);  // It fails where there is no Yama, and no need.
  }
  // Before the stop, which may wake the thread that would then disarm the guard.
  if (shortest_guard_.load() != Duration::max()) {
    for (const std::uint64_t serial : state.expired_guards()) guards_->expire(serial);
  }
  if (state.has_stop()) stop_->order(from_wire(state.stop()), from_wire(state.time_left()));
}

void Membership::lose(const std::string& message) {
  lost_ = true;  // First, so that a thread which the stop wakes no longer trusts its locks.
  stop_->order_once({.kind = CauseKind::lost, .message = message});
  gone_.request_stop();
  own_stop_.request_stop();
}

// ---- Signs of life

void Membership::beat() {
  if (task_link_) return task_link_->try_beat();
  if (has_beat_.load(std::memory_order_relaxed) || has_beat_.exchange(true)) return;
  const std::lock_guard guard{beat_mutex_};
  beaten_.notify_all();
}

// The lease is counted from when a Renew was sent, so it never lapses here later than it does at
// the daemon.
void Membership::keep_renewing() {
  const std::stop_token gone = gone_.get_token();
  Clock::time_point renewed = asked_to_join_;
  do {
    std::unique_lock guard{beat_mutex_};
    const auto has_beat = [this] { return has_beat_.load(); };
    if (lease_) {
      beaten_.wait_until(guard, gone, renewed + *lease_ / 3, has_beat);
    } else {
      beaten_.wait(guard, gone, has_beat);
    }
    guard.unlock();
    if (gone.stop_requested()) return;

    v1::RenewRequest request;
    request.set_member(id_);
    request.set_beat(has_beat_.exchange(false));
    const Clock::time_point sent = Clock::now();
    CallOptions options{.stop = gone, .patient = true};
    if (lease_) options.deadline = std::min(renewed + *lease_, sent + *lease_ / 3);
    try {
      connection().call(&Stub::Renew, request, options);
      renewed = sent;
    } catch (const Error& error) {
      if (!lease_) continue;  // If the member is gone, the stream tells, and with a better cause.
      if (error.code() == ErrorCode::not_found || Clock::now() >= renewed + *lease_) {
        return lose("the member's lease has lapsed");
      }
    }
  } while (sleep_for(kRenewSpacing, gone));
}

void Membership::fail(std::string_view message, bool out_of_memory) {
  throw_if_over();
  message = message.substr(0, kLongestMessage);
  if (group_ == 0) {
    stop_->order_once({.kind = out_of_memory ? CauseKind::oom : CauseKind::reported,
                       .message = std::string{message}});
    own_stop_.request_stop();
    return;
  }
  v1::ReportFailureRequest request;
  request.set_member(id_);
  request.set_message(std::string{message});
  request.set_out_of_memory(out_of_memory);
  if (task_link_) {
    // The daemon's answer means that the failure is on record. Without one, the keeper holds it.
    if (connection().call_once(&Stub::ReportFailure, request).ok()) return;
    return task_link_->fail(message, out_of_memory);
  }
  try {
    connection().call(&Stub::ReportFailure, request, {.stop = gone_.get_token(), .patient = true});
  } catch (const Error& error) {
    explain(error);
  }
}

// ---- Stall guards

void Membership::shorten_guards(Duration duration) {
  require_group("stall guards");
  const std::lock_guard guard{guards_mutex_};
  if (duration >= shortest_guard_.load()) return;
  if (!guards_) guards_ = GuardTable::make();
  // Rounded down, so that durations which keep shrinking make few calls.
  const Duration shortest{std::bit_floor(static_cast<std::uint64_t>(duration.count()))};
  announce_guards(shortest);
  shortest_guard_ = shortest;
}

// The caller waits for the answer: once the guard is armed, the process may freeze at any moment.
void Membership::announce_guards(Duration shortest) {
  if (is_over()) return;
  v1::WatchGuardsRequest request;
  request.set_member(id_);
  request.set_fd(guards_->fd());
  *request.mutable_shortest() = to_wire(shortest);
  const grpc::Status status = connection().call_once(&Stub::WatchGuards, request,
                                                     {.deadline = Clock::now() + kAnnounceTime});
  const grpc::StatusCode code = status.error_code();
  if (code == grpc::DEADLINE_EXCEEDED) return announce_guards_later();
  // A daemon that is absent is told when the member rejoins.
  if (code == grpc::UNAVAILABLE || code == grpc::CANCELLED || code == grpc::NOT_FOUND) return;
  if (!status.ok()) throw_status(status);
}

void Membership::announce_guards_later() {
  outbox_.post([this] {
    const std::lock_guard guard{guards_mutex_};
    if (shortest_guard_.load() != Duration::max()) announce_guards(shortest_guard_);
  });
}

// ---- Leaving

void Membership::leave() {
  if (is_inherited()) return;
  // To wait here would be to wait for the caller itself.
  if (CallbackScope::is_active() || threads_.has_caller()) {
    if (left_) return;
    start_thread("tether-leave", [self = shared_from_this()] { self->finish_leaving(); }).detach();
  } else {
    finish_leaving();
  }
}

void Membership::finish_leaving() {
  const std::lock_guard guard{leave_mutex_};
  if (left_) return;
  stop_->request({.kind = CauseKind::interrupt, .message = "the member is leaving"});
  own_stop_.request_stop();
  threads_.join_all();
  stop_->close();
  left_ = true;

  outbox_.post([this] {
    v1::LeaveRequest request;
    request.set_member(id_);
    connection().call(&Stub::Leave, request, {.stop = gone_.get_token(), .patient = true});
  });
  outbox_.post([this] { gone_.request_stop(); });
  // A member from outside must wait until a daemon has its Leave, since its exit would otherwise
  // fail the group. For any other member, the next daemon learns it from the outbox or the exit.
  const bool must_wait_for_daemon = group_ != 0 && !task_link_;
  while (!outbox_.flush(must_wait_for_daemon ? std::nullopt
                                             : std::optional{Clock::now() + kAbsenceCheck})) {
    if (has_daemon()) continue;
    for (std::thread& thread : own_threads_) thread.detach();
    return;
  }
  for (std::thread& thread : own_threads_) thread.join();
}

}  // namespace tether::detail

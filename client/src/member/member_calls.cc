// The calls about resources and locks, with a member and without one.
#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>
#include "client/src/connection/connection.h"
#include "client/src/member/membership.h"
#include "client/src/member/on_terminate.h"
#include "client/src/wire/convert.h"
#include "common/text.h"
#include "common/units.h"

namespace tether {
namespace detail {
namespace {

using namespace std::chrono_literals;

// How long after a lock's timeout the daemon's own answer is still awaited.
constexpr Duration kAnswerTime = 5s;
// How long a refused call waits for the Join stream, which may be about to tell of a stop.
constexpr Duration kStreamLag = 1s;

// Identifies the calling thread. A real thread id could be reused by a later thread, which would
// then count as holding the earlier one's locks.
std::uint64_t thread_number() {
  static std::atomic<std::uint64_t> count = 0;
  thread_local const std::uint64_t number = ++count;
  return number;
}

v1::AddResourceRequest add_request(const Connection& connection, const v1::ResourceSpec& spec) {
  v1::AddResourceRequest request;
  *request.mutable_resource() = spec;
  if (spec.has_command())
    *request.mutable_surroundings() = to_wire(connection.default_surroundings());
  // So that the daemon refuses the caller's home folder, which need not be that of the group.
  if (const char* home = std::getenv("HOME"); home != nullptr && spec.has_path()) {
    request.mutable_surroundings()->add_environment(std::string{"HOME="} + home);
  }
  request.set_request_id(random_request_id());
  return request;
}

v1::ReleaseResourceRequest release_request(std::uint64_t id, bool keep = false) {
  v1::ReleaseResourceRequest request;
  request.set_id(id);
  request.set_keep(keep);
  return request;
}

LockStatus lock_from_wire(const v1::Lock& lock) {
  LockStatus status{.name = lock.name(),
                    .mode = lock.mode() == v1::LOCK_MODE_READ ? LockMode::read : LockMode::write,
                    .member = {lock.member(), lock.holder(), lock.pid(), lock.task()},
                    .since = from_wire(lock.since())};
  if (lock.fence() != 0) status.fence = lock.fence();
  if (lock.group() != 0) status.group = lock.group();
  return status;
}

}  // namespace

// Throws Stopped if the daemon refused the call because of a stop, and otherwise the refusal.
void Membership::explain(const Error& refusal) const {
  const ErrorCode code = refusal.code();
  if (code != ErrorCode::failed_precondition && code != ErrorCode::not_found &&
      code != ErrorCode::cancelled) {
    throw refusal;
  }
  if (const auto cause = stop_->wait(Clock::now() + kStreamLag)) throw Stopped{*cause};
  // A task is told only after those that depend on it have ended, but its group refuses at once.
  if (group_ != 0) {
    const GroupStatus status = group().summary();
    if (status.state == GroupState::stopping || has_ended(status.state)) {
      throw Stopped{status.cause.value_or(
          Cause{.kind = CauseKind::interrupt, .message = "the group's work is done"})};
    }
  }
  throw refusal;
}

ResourceStatus Membership::add(const v1::ResourceSpec& spec) {
  require_group("resources");
  v1::AddResourceRequest request = add_request(connection(), spec);
  request.set_member(id_);
  outbox_.flush({});  // It may hold the release of a resource of this name.
  throw_if_over();
  try {
    const CallOptions options{.stop = gone_.get_token(), .patient = true};
    return from_wire(connection().call(&Stub::AddResource, request, options).resource());
  } catch (const Error& error) {
    explain(error);
  }
}

ResourceStatus Membership::add_cleanup(const Cleanup& cleanup) { return add(to_wire(cleanup)); }

std::string Membership::release_cleanup(std::uint64_t id, bool keep) {
  try {
    return connection()
        .call(&Stub::ReleaseResource, release_request(id, keep), {.patient = true})
        .error();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::not_found) throw;
    return "";  // Its group has ended, and been forgotten.
  }
}

ResourceStatus Membership::add_callback(std::string_view name, Stop::Callback callback) {
  v1::ResourceSpec spec;
  spec.set_name(checked_text(name, "the resource name"));
  spec.set_callback(true);
  ResourceStatus added = add(spec);
  finish_callbacks_on_terminate(shared_from_this());
  if (stop_->add(added.id, std::move(callback))) return added;
  report_callback(added.id, "");
  throw Stopped{*stop_->wait({})};
}

void Membership::withdraw_callback(std::uint64_t id) {
  if (!stop_->withdraw(id) || is_over()) return;
  const CallOptions options{.stop = gone_.get_token()};
  if (connection().call_once(&Stub::ReleaseResource, release_request(id), options).ok()) return;
  report_callback(id, "");
}

void Membership::await_callbacks() {
  if (!stop_->cause() || CallbackScope::is_active()) return;
  stop_->close();
  outbox_.flush(Clock::now() + kStreamLag);
}

void Membership::report_callback(std::uint64_t id, const std::string& error) {
  v1::ReleaseResourceRequest request = release_request(id);
  request.set_error(error.substr(0, kLongestMessage));
  outbox_.post([this, request] {
    connection().call(&Stub::ReleaseResource, request,
                      {.stop = gone_.get_token(), .patient = true});
  });
}

Membership::Grant Membership::acquire(std::string_view name, LockMode mode,
                                      std::optional<Duration> timeout) {
  throw_if_over();
  v1::AcquireLockRequest request;
  request.set_member(id_);
  request.set_ticket(++tickets_);
  request.set_thread(thread_number());
  request.set_name(checked_text(name, "the lock name"));
  request.set_mode(mode == LockMode::read ? v1::LOCK_MODE_READ : v1::LOCK_MODE_WRITE);

  // As after a stop that the daemon knows of, a lock that is free can still be had.
  const bool is_stopping = own_stop_.stop_requested();
  if (is_stopping) timeout = Duration::zero();
  CallOptions options{.stop = (is_stopping ? gone_ : own_stop_).get_token(), .patient = true};
  if (timeout) {
    options.deadline = Clock::now() + std::clamp(*timeout, Duration{}, common::kLongestDuration);
  }

  v1::AcquireLockResponse response;
  bool may_be_granted = false;
  try {
    // A release that is still on its way could make this look like a deadlock.
    while (!outbox_.flush(Clock::now() + 100ms) && !options.stop.stop_requested() &&
           Clock::now() < options.deadline.value_or(Clock::time_point::max())) {
    }
    connection().call(options, [&](Stub& stub, grpc::ClientContext& context) {
      const Clock::time_point sent = Clock::now();
      const Duration left = std::max(options.deadline.value_or(sent) - sent, Duration{});
      if (options.deadline) {
        *request.mutable_timeout() = to_wire(left);
        context.set_deadline(std::chrono::system_clock::now() + left + kAnswerTime);
      }
      request.set_released(unstored_release_);
      grpc::Status status = stub.AcquireLock(&context, request, &response);
      may_be_granted = may_be_granted || status.error_code() == grpc::UNAVAILABLE ||
                       status.error_code() == grpc::CANCELLED ||
                       Clock::now() - sent >= left + kAnswerTime / 2;
      return status;
    });
  } catch (const Error& error) {
    if (may_be_granted) release_lock_later(request.ticket());
    if (is_stopping && error.code() == ErrorCode::deadline_exceeded)
      throw Stopped{*stop_->wait({})};
    explain(error);
  }
  std::uint64_t stored = request.released();
  unstored_release_.compare_exchange_strong(stored, 0);
  return {.ticket = request.ticket(), .fence = response.fence()};
}

void Membership::release_lock(std::uint64_t ticket) {
  if (is_over()) return;
  v1::ReleaseLockRequest request;
  request.set_member(id_);
  request.set_ticket(ticket);
  // One release at a time shares the commit of the next grant.
  std::uint64_t none = 0;
  request.set_answer_early(unstored_release_.compare_exchange_strong(none, ticket));
  if (connection().call_once(&Stub::ReleaseLock, request, {.stop = gone_.get_token()}).ok()) return;
  release_lock_later(ticket);
}

void Membership::release_lock_later(std::uint64_t ticket) {
  outbox_.post([this, ticket] {
    v1::ReleaseLockRequest request;
    request.set_member(id_);
    request.set_ticket(ticket);
    connection().call(&Stub::ReleaseLock, request, {.stop = gone_.get_token(), .patient = true});
  });
}

}  // namespace detail

ResourceStatus Target::add_resource(const Cleanup& cleanup) const {
  v1::AddResourceRequest request = detail::add_request(*connection_, detail::to_wire(cleanup));
  request.set_target(wire_name());
  return detail::from_wire(connection_->call(&detail::Stub::AddResource, request).resource());
}

void Client::release_resource(std::uint64_t id, const ReleaseOptions& options) const {
  const std::string error =
      connection_
          ->call(&detail::Stub::ReleaseResource, detail::release_request(id, options.keep),
                 {.blocking = true})
          .error();
  if (error.empty()) return;
  throw Error(ErrorCode::cleanup_failed,
              fmt::format("the clean-up of resource {} failed: {}", id, error));
}

std::vector<LockStatus> Client::locks() const {
  std::vector<LockStatus> locks;
  v1::ListLocksRequest request;
  do {
    const v1::ListLocksResponse page = connection_->call(&detail::Stub::ListLocks, request);
    for (const v1::Lock& lock : page.locks()) locks.push_back(detail::lock_from_wire(lock));
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return locks;
}

}  // namespace tether

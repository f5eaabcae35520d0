#include "tether/lock.h"

#include <mutex>

#include <fmt/format.h>
#include "client/src/member/membership.h"
#include "common/text.h"

namespace tether {
namespace {

std::string lock_name(const Resource& resource) {
  resource.throw_if_released();
  return fmt::format("resource/{}", resource.id());
}

}  // namespace

struct Lock::State {
  std::shared_ptr<detail::Membership> membership;
  std::string name;
  detail::Membership::Grant grant;
  std::mutex mutex;  // Held during the release, so that a second one waits for the first.
  std::atomic<bool> released = false;
  SourceLocation where;  // Fixed once `released` is set.
};

std::string_view to_string(LockMode mode) { return mode == LockMode::read ? "read" : "write"; }

Lock::Lock() noexcept = default;
Lock::Lock(Lock&& other) noexcept = default;
Lock::Lock(std::unique_ptr<State> state) : state_(std::move(state)) {}

Lock& Lock::operator=(Lock&& other) noexcept {
  Lock replaced{std::move(other)};
  state_.swap(replaced.state_);
  return *this;
}

Lock::~Lock() { release(); }

std::uint64_t Lock::fence() const {
  if (!state_) {
    throw Error(ErrorCode::failed_precondition, "the lock handle is empty, or was moved from");
  }
  state_->membership->throw_if_inherited();
  if (state_->released) {
    throw Error(ErrorCode::failed_precondition,
                fmt::format("the lock on {} was released at {}:{}", common::in_quotes(state_->name),
                            state_->where.file, state_->where.line));
  }
  state_->membership->throw_if_over();
  return state_->grant.fence;
}

bool Lock::released() const {
  return !state_ || state_->released || state_->membership->is_inherited() ||
         state_->membership->is_over();
}

void Lock::release(SourceLocation where) {
  if (!state_ || state_->membership->is_inherited()) return;
  const std::lock_guard guard{state_->mutex};
  if (state_->released) return;
  state_->where = where;
  state_->released = true;
  state_->membership->release_lock(state_->grant.ticket);
}

Lock Member::lock(std::string_view name, LockMode mode, std::optional<Duration> timeout) const {
  auto state = std::make_unique<Lock::State>();
  state->membership = membership_;
  state->name = name;
  state->grant = membership().acquire(name, mode, timeout);
  return Lock{std::move(state)};
}

Lock Member::lock(const Resource& resource, LockMode mode, std::optional<Duration> timeout) const {
  return lock(lock_name(resource), mode, timeout);
}

std::optional<Lock> Member::try_lock(std::string_view name, LockMode mode, Duration timeout) const {
  try {
    return lock(name, mode, timeout);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::deadline_exceeded) throw;
    return std::nullopt;
  }
}

std::optional<Lock> Member::try_lock(const Resource& resource, LockMode mode,
                                     Duration timeout) const {
  return try_lock(lock_name(resource), mode, timeout);
}

}  // namespace tether

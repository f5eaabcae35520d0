#include "tether/resource.h"

#include <mutex>

#include <fmt/format.h>
#include "client/src/member/membership.h"
#include "common/text.h"

namespace tether {

class Resource::State {
 public:
  State(std::shared_ptr<detail::Membership> membership, ResourceStatus status)
      : membership_(std::move(membership)), status_(std::move(status)) {}

  const ResourceStatus& status() const { return status_; }
  bool is_inherited() const { return membership_->is_inherited(); }
  bool released() const { return released_; }

  void throw_if_released() const {
    if (!released_) return;
    throw Error(ErrorCode::failed_precondition,
                fmt::format("{} was {} at {}:{}", label(),
                            kept_ ? "given up by keep()" : "released", where_.file, where_.line));
  }

  void end(SourceLocation where, bool keep) {
    std::unique_lock guard{mutex_};
    if (released_ && keep && !kept_) throw_if_released();
    if (status_.kind == ResourceKind::callback) {
      mark(where, keep);
      // The callback may destroy this very handle while we wait for it.
      const std::shared_ptr<detail::Membership> membership = membership_;
      const std::uint64_t id = status_.id;
      guard.unlock();
      return membership->withdraw_callback(id);
    }
    if (released_) return;
    const std::string error = membership_->release_cleanup(status_.id, keep);
    mark(where, keep);
    if (error.empty()) return;
    throw Error(ErrorCode::cleanup_failed,
                fmt::format("the clean-up of {} failed: {}", label(), error));
  }

 private:
  std::string label() const { return "the resource " + common::in_quotes(status_.name); }

  void mark(SourceLocation where, bool keep) {
    if (released_) return;
    where_ = where;
    kept_ = keep;
    released_ = true;
  }

  const std::shared_ptr<detail::Membership> membership_;
  const ResourceStatus status_;
  std::mutex mutex_;  // Held during a clean-up, so that a second release waits for the first.
  std::atomic<bool> released_ = false;
  SourceLocation where_;  // These two are fixed once `released_` is set.
  bool kept_ = false;
};

Resource::Resource() noexcept = default;
Resource::Resource(Resource&& other) noexcept = default;
Resource::Resource(std::unique_ptr<State> state) : state_(std::move(state)) {}

Resource& Resource::operator=(Resource&& other) noexcept {
  Resource replaced{std::move(other)};
  state_.swap(replaced.state_);
  return *this;
}

Resource::~Resource() {
  try {
    release();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::cleanup_failed) detail::warn(error.what());
  }
}

Resource::State& Resource::state() const {
  if (state_) return *state_;
  throw Error(ErrorCode::failed_precondition, "the resource handle is empty, or was moved from");
}

std::uint64_t Resource::id() const { return state().status().id; }

const std::string& Resource::name() const { return state().status().name; }

bool Resource::released() const { return !state_ || state_->released(); }

void Resource::throw_if_released() const { state().throw_if_released(); }

void Resource::release(SourceLocation where) {
  if (state_ && !state_->is_inherited()) state_->end(where, false);
}

void Resource::keep(SourceLocation where) {
  if (!state().is_inherited()) state_->end(where, true);
}

Resource Member::add_resource(std::string_view name,
                              std::function<void(const Cause&)> callback) const {
  if (name.empty() || !callback) {
    throw Error(ErrorCode::invalid_argument, "a callback resource needs a name and a function");
  }
  return Resource{std::make_unique<Resource::State>(
      membership_, membership().add_callback(name, std::move(callback)))};
}

Resource Member::add_resource(const Cleanup& cleanup) const {
  return Resource{
      std::make_unique<Resource::State>(membership_, membership().add_cleanup(cleanup))};
}

Resource Member::add_path(std::string_view path) const {
  return add_resource({.path = std::string{path}});
}

Resource Member::add_shm(std::string_view name) const {
  return add_resource({.shm = std::string{name}});
}

Resource Member::add_command(std::vector<std::string> command) const {
  return add_resource({.command = std::move(command)});
}

}  // namespace tether

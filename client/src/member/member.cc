#include "tether/member.h"

#include <algorithm>
#include <new>

#include <fmt/format.h>
#include "client/src/member/membership.h"
#include "common/ranks.h"
#include "common/text.h"
#include "common/units.h"

namespace tether {
namespace {

using detail::Membership;

std::string describe(const Cause& cause) {
  const std::string kind{to_string(cause.kind)};
  if (cause.kind == CauseKind::interrupt) {
    if (cause.message.starts_with("interrupted")) return cause.message;
    return cause.message.empty() ? "interrupted" : "interrupted: " + cause.message;
  }
  return (cause.task.empty() ? "" : common::culprit_label(cause.task, cause.rank) + ": ") +
         (cause.message.empty() ? kind : cause.message);
}

// Reports the exception that is being handled.
void report_escape(Membership& membership, const std::string& thread, bool out_of_memory) {
  const std::string message =
      fmt::format("thread {}: {}", common::in_quotes(thread), detail::current_exception_text());
  try {
    membership.fail(message, out_of_memory);
  } catch (const Error&) {
    detail::warn(message);
  }
}

}  // namespace

Stopped::Stopped(Cause cause)
    : Error(ErrorCode::stopped, describe(cause)),
      cause_(std::make_shared<const Cause>(std::move(cause))) {}

Member::Member(std::shared_ptr<Membership> membership) : membership_(std::move(membership)) {}

Member Member::join(const MemberOptions& options) {
  if (std::optional<Member> member = try_join(options)) return std::move(*member);
  throw Error(ErrorCode::failed_precondition,
              "there is no group to join: TETHER_GROUP and TETHER_TASK are not set; start the "
              "program with `tether run`, or call try_join()");
}

std::optional<Member> Member::try_join(const MemberOptions& options) {
  const std::optional<detail::TaskIdentity> task = detail::TaskIdentity::current();
  if (!task) return std::nullopt;
  return Member{
      Membership::join(Client{{.patience = Patience::always}}, {.inside = task}, options)};
}

Member Member::join(const Client& client, std::string_view group, const MemberOptions& options) {
  if (group.empty())
    throw Error(ErrorCode::invalid_argument, "a group's id or name cannot be empty");
  return Member{Membership::join(client, {.outside = std::string{group}}, options)};
}

Member Member::open(const Client& client, std::string_view name, const MemberOptions& options) {
  return open(client, GroupSpec{.name = std::string{name}}, options);
}

Member Member::open(const Client& client, const GroupSpec& spec, const MemberOptions& options) {
  return Member{Membership::join(client, {.open = &spec}, options)};
}

Member Member::without_group(const Client& client, const MemberOptions& options) {
  return Member{Membership::join(client, {}, options)};
}

Member& Member::operator=(Member&& other) noexcept {
  if (this != &other) {
    leave();
    membership_ = std::move(other.membership_);
  }
  return *this;
}

Member::~Member() { leave(); }

void Member::leave() noexcept {
  if (membership_) membership_->leave();
}

Membership& Member::membership() const {
  if (!membership_) throw Error(ErrorCode::failed_precondition, "the member has been moved from");
  membership_->throw_if_inherited();
  return *membership_;
}

std::uint64_t Member::id() const { return membership().id(); }

Group Member::group() const { return membership().group(); }

const std::string& Member::task() const { return membership().task(); }

std::stop_token Member::stop_token() const { return membership().stop().token(); }

std::optional<Cause> Member::cause() const { return membership().stop().cause(); }

Cause Member::wait() const { return *membership().stop().wait({}); }

std::optional<Cause> Member::wait_for(Duration timeout) const {
  return membership().stop().wait(Membership::Clock::now() +
                                  std::clamp(timeout, Duration{}, common::kLongestDuration));
}

void Member::throw_if_stopped() const {
  if (std::optional<Cause> stop = cause()) throw Stopped{std::move(*stop)};
}

void Member::fail(std::string_view message, const FailOptions& options) const {
  membership().fail(message, options.out_of_memory);
}

void Member::spawn(std::string_view name, std::function<void(std::stop_token)> body) const {
  if (!body) throw Error(ErrorCode::invalid_argument, "a thread needs a function to run");
  throw_if_stopped();
  Membership& host = membership();  // It joins its threads before it goes.
  const std::string label{name};
  const bool started = host.threads().start(label, [&host, label, body = std::move(body)] {
    try {
      body(host.stop().token());
    } catch (const Stopped&) {
      return;  // It has ended as it was told to.
    } catch (const std::bad_alloc&) {
      report_escape(host, label, true);
    } catch (...) {
      report_escape(host, label, false);
    }
  });
  if (!started) throw Stopped{wait()};
}

void Member::beat() const { membership().beat(); }

void Member::ready() const {
  if (const auto& link = membership().task_link()) link->ready();
}

void Member::set_status(std::string_view text) const {
  if (const auto& link = membership().task_link()) link->set_status(text);
}

}  // namespace tether

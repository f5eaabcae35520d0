#include "tether/stall_guard.h"

#include <fmt/format.h>
#include "client/src/member/membership.h"
#include "common/text.h"
#include "common/units.h"

namespace tether {

StallGuard::StallGuard(const Member& member, std::string_view name, Duration duration)
    : StallGuard(member, name, duration, GuardOptions{}) {}

StallGuard::StallGuard(const Member& member, std::string_view name, Duration duration,
                       std::function<void()> callback)
    : StallGuard(member, name, duration, GuardOptions{.callback = std::move(callback)}) {}

StallGuard::StallGuard(const Member& member, std::string_view name, Duration duration,
                       GuardOptions options)
    : callback_(std::move(options.callback)) {
  if (duration <= Duration::zero()) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("the stall guard {} needs a duration above zero", common::in_quotes(name)));
  }
  duration = std::min(duration, common::kLongestDuration);
  table_ = &member.membership().guards_for(duration);
  serial_ = table_->arm(name, duration, options.warn_only, callback_);
}

StallGuard::~StallGuard() { table_->disarm(serial_); }

}  // namespace tether

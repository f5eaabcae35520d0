// Stall guards: deadlines that a member sets for its own steps, in a table that the daemon reads.

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "common/units.h"
#include "daemon/core/rules/deadlines.h"
#include "daemon/core/rules/validate.h"
#include "daemon/core/watchdog/watchdog.h"

namespace tether::core {
namespace {

constexpr Duration kShortestGuardScan = std::chrono::milliseconds{50};

// A guard gets its whole duration again after a pause, and after its task has had to wait for its
// output to be delivered.
Time expiry_of(const Guard& guard, const Group& group, const Member& member, Time now) {
  Time from = group.watch->watched_from;
  if (const WatchedTask* watched = member.task ? group.watched(*member.task) : nullptr) {
    from = watched->signs.is_held ? now : std::max(from, watched->signs.held_at.value_or(from));
  }
  return std::max(guard.deadline, from + guard.duration);
}

}  // namespace

void Watchdog::watch_guards(const WatchGuards& request) {
  const Member& member = members_.get(request.member);
  validate_duration("shortest", request.table.shortest);
  if (!member.group || member.lease) {
    throw Refusal{Refusal::Code::wrong_state,
                  "stall guards need a member that has a group, on the daemon's host"};
  }
  members_.set_guard_table(member.id, request.table);
  context_.emit(ReadGuards{member.id});
}

void Watchdog::forget_guards(const Group& group, MemberId member) {
  context_.set_timer({group.id(), TimerKind::guards, number(member)}, std::nullopt);
}

void Watchdog::on_guards_due(const Group& group, MemberId member, Time due) {
  credit_delay(group, due);
  context_.emit(ReadGuards{member});
}

std::optional<Failure> Watchdog::on_guards_read(const GuardsRead& read) {
  const Member* member = members_.find(read.member);
  const Group* group = member != nullptr ? members_.group_of(*member) : nullptr;
  if (group == nullptr) return std::nullopt;
  const bool may_stall = has_deadlines(*group) && !member->stop &&
                         !(member->task && group->attempt(*member->task).failure);
  const Time now = context_.time();
  Time next = now + std::max(member->guards->shortest, kShortestGuardScan);
  std::vector<std::uint64_t> expired;
  std::optional<Failure> failure;
  for (const Guard& guard : read.armed) {
    const Time expiry = expiry_of(guard, *group, *member, now);
    if (std::ranges::count(member->expired_guards, guard.serial) > 0) {
      expired.push_back(guard.serial);
    } else if (expiry > now) {
      next = std::min(next, expiry);
    } else if (may_stall && !failure) {
      expired.push_back(guard.serial);
      failure =
          stall(*group, member->task,
                fmt::format("{}{} took more than {}", member->task ? "" : member->label() + ": ",
                            common::in_quotes(guard.name), common::format_duration(guard.duration)),
                guard.duration, guard.only_warns);
    }
  }
  context_.set_timer({group->id(), TimerKind::guards, number(member->id)}, next);
  members_.set_expired_guards(member->id, std::move(expired));
  return failure;
}

}  // namespace tether::core

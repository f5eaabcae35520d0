// RPCs about locks.

#include "common/text.h"
#include "common/units.h"
#include "daemon/core/rules/validate.h"
#include "server/convert/from_proto.h"
#include "server/convert/paging.h"
#include "server/convert/to_proto.h"
#include "server/rpc/handlers.h"

namespace tether::server {
namespace {

using core::Refusal;

constexpr std::uint32_t kLargestPage = 1000;

bool is_awaited(const core::Core& core, core::LockId id) {
  const core::LockTable::Entry* entry = core.locks().find(id);
  return entry != nullptr && !entry->is_held;
}

Refusal not_granted(const core::Core& core, core::LockId id, const std::string& name) {
  const core::Member* member = core.find(id.member);
  if (member == nullptr) return core::no_member(id.member);
  return {Refusal::Code::wrong_state,
          "the wait for the lock " + common::in_quotes(name) +
              (member->stop
                   ? " is over: the member has been told to stop (" + describe(*member->stop) + ")"
                   : " was called off")};
}

Refusal timed_out(const core::Core& core, core::LockId id, const std::string& name,
                  core::Duration timeout) {
  std::string message = "the lock " + common::in_quotes(name) + " is not free";
  if (timeout > core::Duration{}) message += " after " + common::format_duration(timeout);
  if (const core::LockTable::Entry* obstacle = core.locks().obstacle_to(id)) {
    message += ": " + core.find(obstacle->lock.id.member)->label() +
               (obstacle->is_held ? " holds " : " is first in line for ") +
               common::in_quotes(obstacle->lock.name);
  }
  return {Refusal::Code::timed_out, message};
}

// Gives the wait up after the call's timeout, or when the call ends.
void bound_wait(const Daemon& daemon, AcquireLockCall& call, core::LockId id,
                std::optional<core::Duration> timeout) {
  runtime::Supervisor& supervisor = daemon.supervisor;
  call.keep(runtime::hold_until([&supervisor, id] {
    supervisor.loop().post([&supervisor, id] {
      // A repeat of the call may have taken the wait over.
      if (is_awaited(supervisor.core(), id) && !supervisor.is_lock_watched(id)) {
        supervisor.step(core::ReleaseLock{id});
      }
    });
  }));
  if (!timeout) return;
  const auto timer = std::make_shared<runtime::Timer>(supervisor.loop());
  timer->start(*timeout, call.guard([&, id, timeout] {
    if (!is_awaited(supervisor.core(), id)) return;
    call.refuse(timed_out(supervisor.core(), id, call.request.name(), *timeout));
    // In this same turn of the loop, before the thread's next request can come.
    supervisor.step(core::ReleaseLock{id});
  }));
  call.keep(timer);
}

void describe(const core::Lock& lock, const core::Member& member, v1::Lock& message) {
  message.set_name(lock.name);
  message.set_mode(lock.is_write ? v1::LOCK_MODE_WRITE : v1::LOCK_MODE_READ);
  message.set_fence(lock.fence);
  message.set_member(number(member.id));
  message.set_holder(member.name);
  message.set_pid(member.pid());
  message.set_group(number(member.group.value_or(core::GroupId{})));
  message.set_task(member.task_name);
  to_proto(lock.since, *message.mutable_since());
}

}  // namespace

void serve(const Daemon& daemon, AcquireLockCall& call) {
  const v1::AcquireLockRequest& request = call.request;
  runtime::Supervisor& supervisor = daemon.supervisor;
  const core::LockId id{own_member(daemon, call.caller, request.member()).id, request.ticket()};
  const auto timeout = from_proto_if(request.has_timeout(), request.timeout());
  core::validate_duration("timeout", timeout);
  if (const core::LockId released{id.member, request.released()};
      request.released() != 0 && supervisor.core().locks().find(released) != nullptr) {
    supervisor.step(core::ReleaseLock{released});
  }
  call.keep(supervisor.watch_lock(id, call.guard([&, id](std::uint64_t fence) {
    if (fence == 0) throw not_granted(supervisor.core(), id, request.name());
    call.response.set_fence(fence);
    supervisor.journal().when_stored(call.guard([&, id] {
      // The member may have gone meanwhile, and the lock have passed on.
      if (supervisor.core().locks().find(id) == nullptr)
        throw not_granted(supervisor.core(), id, request.name());
      call.finish();
    }));
  })));
  supervisor.step(core::AcquireLock{{.id = id,
                                     .thread = request.thread(),
                                     .name = request.name(),
                                     .is_write = request.mode() != v1::LOCK_MODE_READ}});
  if (is_awaited(supervisor.core(), id)) bound_wait(daemon, call, id, timeout);
}

void serve(const Daemon& daemon, ReleaseLockCall& call) {
  if (daemon.supervisor.core().find(core::MemberId{call.request.member()}) != nullptr) {
    const core::MemberId member = own_member(daemon, call.caller, call.request.member()).id;
    daemon.supervisor.step(core::ReleaseLock{{member, call.request.ticket()}});
  }
  if (call.request.answer_early()) return call.finish();
  daemon.finish_when_stored(call);
}

void serve(const Daemon& daemon, ListLocksCall& call) {
  const core::Core& core = daemon.supervisor.core();
  const auto& entries = core.locks().entries();
  const auto size = static_cast<int>(page_size(call.request.page_size(), kLargestPage));
  for (auto entry = entries.lower_bound(parse_token<std::uint64_t>(call.request.page_token(), 0));
       entry != entries.end(); ++entry) {
    const core::Lock& lock = entry->second.lock;
    const core::Member& member = *core.find(lock.id.member);
    if (member.uid != call.caller.account.id && !lock.is_shared()) continue;
    if (call.response.locks_size() == size) {
      call.response.set_next_page_token(std::to_string(entry->first));
      break;
    }
    v1::Lock& message = *call.response.add_locks();
    describe(lock, member, message);
    if (!call.caller.may_use(member.uid)) message.clear_task();
  }
  daemon.finish_when_stored(call);
}

}  // namespace tether::server

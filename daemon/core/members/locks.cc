// Members' locks: their names, their fences, and what is said about them.

#include <fmt/format.h>

#include "common/text.h"
#include "daemon/core/members/members.h"
#include "daemon/core/rules/validate.h"

namespace tether::core {
namespace {

constexpr std::size_t kLongestLockName = 1024;
constexpr std::size_t kMostParts = 64;
// To reserve so many costs one sync to the disk.
constexpr std::uint64_t kFencesAtOnce = 1 << 20;

// With no empty part, and no "/" at either end unless it is "/".
std::string normal_name(const std::string& name) {
  if (name.empty()) throw Refusal{Refusal::Code::invalid, "a lock's name cannot be empty"};
  validate_label("the lock's name", name, kLongestLockName);
  std::string normal;
  std::size_t parts = 0;
  for (std::size_t at = 0; (at = name.find_first_not_of('/', at)) != std::string::npos; ++parts) {
    const std::string part = name.substr(at, name.find('/', at) - at);
    normal += (normal.empty() ? "" : "/") + part;
    at += part.size();
  }
  if (parts > kMostParts)
    throw Refusal{Refusal::Code::invalid, "a lock's name may have at most 64 parts"};
  return normal.empty() ? "/" : normal;
}

std::string path_of(const Member& member, const Lock& lock) {
  if (lock.is_shared()) return lock.name + "/";
  return fmt::format("{}/{}", member.uid, lock.name == "/" ? "" : lock.name + "/");
}

std::string describe(const Lock& lock) {
  return common::in_quotes(lock.name) + (lock.is_write ? " (write)" : " (read)");
}

Refusal deadlock(const Members& members, const std::vector<LockTable::Wait>& cycle) {
  const auto who = [&](const Lock& lock) {
    const bool is_caller = lock.id.member == cycle[0].wanted.id.member;
    if (is_caller && lock.thread == cycle[0].wanted.thread) return std::string{"this thread"};
    return is_caller ? fmt::format("its thread {}", lock.thread)
                     : members.get(lock.id.member).label();
  };
  std::string message = "deadlock: " + who(cycle[0].wanted);
  for (const LockTable::Wait& wait : cycle) {
    message += (&wait == cycle.data() ? " wants " : ", which waits for ") + describe(wait.wanted) +
               ", but " + describe(wait.held) + " is held by " + who(wait.held);
  }
  return {Refusal::Code::deadlock, message};
}

}  // namespace

void Members::acquire_lock(Lock lock) {
  const Member& member = get(lock.id.member);
  lock.name = normal_name(lock.name);
  lock.since = context_.wall();
  if (const LockTable::Entry* known = locks_.find(lock.id)) {
    if (known->is_held) context_.emit(LockSettled{lock.id, known->lock.fence});
    return;
  }
  if (locks_.is_waiting(member.id, lock.thread)) {
    throw Refusal{Refusal::Code::wrong_state, "this thread already waits for another lock"};
  }
  if (const std::uint64_t most = context_.settings().limits.locks_per_member;
      locks_.locks_of(member.id).size() >= most) {
    throw Refusal{Refusal::Code::over_limit,
                  fmt::format("a member may hold or wait for {} locks; lock a name above them, or "
                              "raise limits.locks_per_member in tetherd.toml",
                              most)};
  }
  if (const auto cycle = locks_.add(lock, path_of(member, lock)); !cycle.empty()) {
    throw deadlock(*this, cycle);
  }
  grant_locks();
  if (member.stop) drop_waits({member.id});
}

void Members::release_lock(LockId id) {
  remove_lock(id);
  grant_locks();
}

void Members::grant_locks() {
  locks_.grant([&](Lock& lock) {
    if (next_fence_ == reserved_fences_) {
      reserved_fences_ += kFencesAtOnce;
      context_.require_sync();
    }
    lock.fence = next_fence_++;
    lock.since = context_.wall();
    Member& member = all_.at(lock.id.member);
    member.locks.push_back(lock);
    // A holder on another host outlives a loss of power here.
    if (member.lease) context_.require_sync();
    context_.save(member.id);
    context_.emit(LockSettled{lock.id, lock.fence});
  });
}

void Members::remove_lock(LockId id) {
  const LockTable::Entry* entry = locks_.find(id);
  if (entry == nullptr) return;
  if (entry->is_held) {
    std::erase_if(all_.at(id.member).locks, [&](const Lock& lock) { return lock.id == id; });
    context_.save(id.member);
  } else {
    context_.emit(LockSettled{id});
  }
  locks_.remove(id);
}

void Members::drop_waits(const std::set<MemberId>& members) {
  for (const MemberId member : members) {
    for (const LockId id : locks_.locks_of(member)) {
      if (!locks_.find(id)->is_held) remove_lock(id);
    }
  }
  grant_locks();
}

void Members::restore_locks(const Member& member) {
  for (const Lock& lock : member.locks) locks_.add(lock, path_of(member, lock));
}

}  // namespace tether::core

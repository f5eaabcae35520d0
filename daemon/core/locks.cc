#include "daemon/core/locks.h"

#include "common/text.h"
#include "daemon/core/validate.h"

namespace tether::core {
namespace {

using Code = Refusal::Code;
using common::in_quotes;

constexpr std::size_t kLongestLockName = 1024;
constexpr std::size_t kMostParts = 64;
// Each such range costs one sync to the disk.
constexpr std::uint64_t kFencesAtOnce = 1 << 20;

// With no empty part, and no "/" at either end unless it is "/".
std::string normal_name(const std::string& name) {
  if (name.empty()) throw Refusal{Code::invalid, "a lock's name cannot be empty"};
  validate_label("the lock's name", name, kLongestLockName);
  std::string normal;
  std::size_t parts = 0;
  for (std::size_t at = 0; (at = name.find_first_not_of('/', at)) != std::string::npos; ++parts) {
    const std::string part = name.substr(at, name.find('/', at) - at);
    normal += (normal.empty() ? "" : "/") + part;
    at += part.size();
  }
  if (parts > kMostParts) throw Refusal{Code::invalid, "a lock's name may have at most 64 parts"};
  return normal.empty() ? "/" : normal;
}

std::string path_of(const Member& member, const Lock& lock) {
  if (lock.is_shared()) return lock.name + "/";
  return std::to_string(member.uid) + (lock.name == "/" ? "/" : "/" + lock.name + "/");
}

std::string describe(const Lock& lock) {
  return in_quotes(lock.name) + (lock.is_write ? " (write)" : " (read)");
}

Refusal deadlock(const State& state, const std::vector<LockTable::Wait>& cycle) {
  const auto who = [&](const Lock& lock) {
    const bool is_caller = lock.id.member == cycle[0].wanted.id.member;
    if (is_caller && lock.thread == cycle[0].wanted.thread) return std::string{"this thread"};
    return is_caller ? "its thread " + std::to_string(lock.thread)
                     : state.members.at(lock.id.member).label();
  };
  std::string message = "deadlock: " + who(cycle[0].wanted);
  for (const LockTable::Wait& wait : cycle) {
    message += (&wait == cycle.data() ? " wants " : ", which waits for ") + describe(wait.wanted) +
               ", but " + describe(wait.held) + " is held by " + who(wait.held);
  }
  return {Code::deadlock, message};
}

void grant_locks(State& state) {
  state.locks.grant([&](Lock& lock) {
    if (state.next_fence == state.counters.fence) {
      state.counters.fence += kFencesAtOnce;
      state.changes.needs_sync = true;
    }
    lock.fence = state.next_fence++;
    lock.since = state.now.wall;
    Member& member = state.members.at(lock.id.member);
    member.locks.push_back(lock);
    // A holder on another host outlives this one's loss of power.
    if (member.lease) state.changes.needs_sync = true;
    state.touch(member);
    state.effects.emplace_back(LockSettled{lock.id, lock.fence});
  });
}

void remove_lock(State& state, Member& member, LockId id) {
  const LockTable::Entry* entry = state.locks.find(id);
  if (entry == nullptr) return;
  if (entry->is_held) {
    std::erase_if(member.locks, [&](const Lock& lock) { return lock.id == id; });
    state.touch(member);
  } else {
    state.effects.emplace_back(LockSettled{id});
  }
  state.locks.remove(id);
}

}  // namespace

void acquire_lock(State& state, AcquireLock request) {
  Lock& lock = request.lock;
  Member& member = state.member(lock.id.member);
  lock.name = normal_name(lock.name);
  lock.since = state.now.wall;
  if (const LockTable::Entry* known = state.locks.find(lock.id)) {
    if (known->is_held) state.effects.emplace_back(LockSettled{lock.id, known->lock.fence});
    return;
  }
  if (state.locks.is_waiting(member.id, lock.thread)) {
    throw Refusal{Code::wrong_state, "this thread already waits for another lock"};
  }
  if (const std::uint64_t most = state.settings.limits.locks_per_member;
      state.locks.locks_of(member.id).size() >= most) {
    throw Refusal{Code::over_limit, "a member may hold or wait for " + std::to_string(most) +
                                        " locks; lock a name above them, or raise "
                                        "limits.locks_per_member in tetherd.toml"};
  }
  if (const auto cycle = state.locks.add(lock, path_of(member, lock)); !cycle.empty()) {
    throw deadlock(state, cycle);
  }
  grant_locks(state);
  if (member.stop) drop_waits(state, {member.id});
}

void release_lock(State& state, LockId id) {
  const auto member = state.members.find(id.member);
  if (member == state.members.end()) return;
  remove_lock(state, member->second, id);
  grant_locks(state);
}

void drop_locks(State& state, Member& member) {
  for (const LockId id : state.locks.locks_of(member.id)) remove_lock(state, member, id);
  grant_locks(state);
}

void drop_waits(State& state, const std::set<MemberId>& members) {
  for (const MemberId member : members) {
    for (const LockId id : state.locks.locks_of(member)) {
      if (!state.locks.find(id)->is_held) remove_lock(state, state.members.at(member), id);
    }
  }
  grant_locks(state);
}

void restore_locks(State& state, const Member& member) {
  for (const Lock& lock : member.locks) state.locks.add(lock, path_of(member, lock));
}

}  // namespace tether::core

// Members keeps the processes that have joined through the library, and their locks. It owns the
// members, the lock table, the fences, and each group's list of its members.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/core/context/context.h"
#include "daemon/core/context/groups.h"
#include "daemon/core/model/events.h"
#include "daemon/core/rules/lock_table.h"

namespace tether::core {

class Members {
 public:
  Members(Context& context, const Groups& groups) : context_(context), groups_(groups) {}

  const std::map<MemberId, Member>& all() const { return all_; }
  const Member* find(MemberId id) const;
  const Member* find_request(const std::string& request_id) const;
  // Throws Refusal if there is none.
  const Member& get(MemberId id) const;
  // Null if it has no group, or if the group or its task has gone on without it.
  const Group* group_of(const Member& member) const;

  // Throws Refusal unless there is room for such a member.
  void check_room(const Member& member) const;
  // Gives it an id, lists it in its group if it names one, and begins to watch it.
  MemberId add(Member member);
  // Takes it off its group's list. It keeps its locks.
  void detach(MemberId id);
  // For a member that is on no group's list. Frees its locks.
  void remove(MemberId id);
  // Adds an event about a member that is on a group's list.
  void log(const Member& member, std::string type, const std::string& detail = "");

  // Tells the members in a task, or with no task those from outside, to stop by then. Returns
  // whether there are any.
  bool tell_to_stop(const Group& group, std::optional<TaskIndex> task, Time by);
  // Starts a remote member's lease afresh.
  void renew(const Member& member);

  // The watchdog reads the stall guards, and notes here what is to be stored with the member.
  void set_guard_table(MemberId id, GuardTable table);
  void set_expired_guards(MemberId id, std::vector<std::uint64_t> serials);

  const LockTable& locks() const { return locks_; }
  void acquire_lock(Lock lock);
  void release_lock(LockId id);

  // For a new daemon. It watches them only once it has caught up.
  void restore(std::vector<Member> members, const Counters& counters);
  void watch(const Member& member);
  void write_counters(Counters& counters) const;

 private:
  const Member& insert(Member member);
  void grant_locks();
  void remove_lock(LockId id);
  void drop_waits(const std::set<MemberId>& members);
  void restore_locks(const Member& member);

  Context& context_;
  const Groups& groups_;
  std::map<MemberId, Member> all_;
  std::map<std::string, MemberId> by_request_;
  std::map<std::uint32_t, std::uint64_t> count_by_account_;
  std::uint64_t next_id_ = 1;
  LockTable locks_;
  std::uint64_t next_fence_ = 1;
  std::uint64_t reserved_fences_ = 1;  // The store knows that those below this may have been used.
};

}  // namespace tether::core

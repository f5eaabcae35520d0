#include "daemon/core/members/members.h"

#include <fmt/format.h>

#include "daemon/core/rules/validate.h"

namespace tether::core {
namespace {

Cause reason_to_stop(const Group& group, std::optional<TaskIndex> task) {
  const std::optional<Cause>& cause = group.run.attempt.cause;
  if (cause && !group.is_going()) return *cause;
  const TaskAttempt* own = task ? &group.attempt(*task) : nullptr;
  if (own != nullptr && own->failure) return *own->failure;
  if (own != nullptr && cause && cause->task == group.task_name(*task)) return *cause;
  const bool restarts = group.run.attempt.restart_asked || (own != nullptr && own->restart.asked);
  return {.kind = CauseKind::interrupt,
          .message = restarts           ? "it is being restarted"
                     : group.is_going() ? "its task is ending"
                                        : "the group's work is done"};
}

TimerKey lease_timer(MemberId id) { return {.kind = TimerKind::lease, .index = number(id)}; }

}  // namespace

const Member* Members::find(MemberId id) const {
  const auto found = all_.find(id);
  return found != all_.end() ? &found->second : nullptr;
}

const Member* Members::find_request(const std::string& request_id) const {
  const auto found = by_request_.find(request_id);
  return found != by_request_.end() ? find(found->second) : nullptr;
}

const Member& Members::get(MemberId id) const {
  const Member* member = find(id);
  if (member == nullptr) throw no_member(id);
  return *member;
}

const Group* Members::group_of(const Member& member) const {
  return member.group && !member.is_detached ? groups_.find(*member.group) : nullptr;
}

void Members::check_room(const Member& member) const {
  const Limits& limits = context_.settings().limits;
  const auto count = count_by_account_.find(member.uid);
  validate_load(limits, member.uid,
                {.members = count != count_by_account_.end() ? count->second : 0}, {.members = 1});
  validate_label("the member's name", member.name, kLongestName);
  if (all_.size() >= limits.members) {
    throw Refusal{Refusal::Code::over_limit,
                  fmt::format("there are {} members, which is the limit; raise limits.members in "
                              "tetherd.toml",
                              all_.size())};
  }
}

const Member& Members::insert(Member member) {
  const MemberId id = member.id;
  const Member& added = all_[id] = std::move(member);
  ++count_by_account_[added.uid];
  if (!added.request_id.empty()) by_request_[added.request_id] = id;
  if (const Group* group = group_of(added)) {
    GroupMembers& list = group->members.edit();
    list.all[id] = {added.name, added.processes.empty() ? ProcessId{} : added.processes[0],
                    added.task};
    list.by_task[added.task].insert(id);
    list.has_opener = list.has_opener || added.is_opener;
  }
  return added;
}

MemberId Members::add(Member member) {
  member.id = MemberId{next_id_++};
  // A remote member outlives a loss of power here, so its id must not be given out again after one.
  if (member.lease) context_.require_sync();
  const Member& added = insert(std::move(member));
  context_.save(added.id);
  watch(added);
  if (const Group* group = group_of(added)) {
    log(added, "member_joined");
    context_.save(*group);
  }
  return added.id;
}

void Members::detach(MemberId id) {
  Member& member = all_.at(id);
  const Group& group = *group_of(member);
  member.is_detached = true;
  context_.save(id);
  context_.save(group);
  GroupMembers& list = group.members.edit();
  list.all.erase(id);
  list.has_opener = list.has_opener && !member.is_opener;
  std::set<MemberId>& others = list.by_task.at(member.task);
  others.erase(id);
  if (others.empty()) list.by_task.erase(member.task);
}

void Members::remove(MemberId id) {
  for (const LockId lock : locks_.locks_of(id)) remove_lock(lock);
  grant_locks();
  const Member member = std::move(all_.extract(id).mapped());
  --count_by_account_[member.uid];
  by_request_.erase(member.request_id);
  context_.set_timer(lease_timer(id), std::nullopt);
  context_.save(id);
  context_.emit(MemberChanged{id});
}

void Members::log(const Member& member, std::string type, const std::string& detail) {
  context_.log(*group_of(member), member.task, std::move(type),
               member.label() + (detail.empty() ? "" : ": " + detail));
}

bool Members::tell_to_stop(const Group& group, std::optional<TaskIndex> task, Time by) {
  const auto listed = group.members->by_task.find(task);
  if (listed == group.members->by_task.end()) return false;
  const Cause cause = reason_to_stop(group, task);
  for (const MemberId id : listed->second) {
    Member& member = all_.at(id);
    member.stop = cause;
    member.stop_by = by;
    context_.save(id);
    context_.emit(MemberChanged{id});
  }
  // Their waits for locks end together. One at a time, the end of the first wait could grant a lock
  // to the next member, which is also being told to stop.
  drop_waits(listed->second);
  return true;
}

void Members::renew(const Member& member) {
  if (member.lease) context_.set_timer(lease_timer(member.id), context_.time() + *member.lease);
}

void Members::set_guard_table(MemberId id, GuardTable table) {
  all_.at(id).guards = table;
  context_.save(id);
}

void Members::set_expired_guards(MemberId id, std::vector<std::uint64_t> serials) {
  Member& member = all_.at(id);
  if (serials == member.expired_guards) return;
  member.expired_guards = std::move(serials);
  context_.save(id);
  context_.emit(MemberChanged{id});
}

void Members::restore(std::vector<Member> members, const Counters& counters) {
  next_id_ = counters.member;
  next_fence_ = reserved_fences_ = counters.fence;
  for (Member& member : members) {
    // Its group may never have been stored.
    if (member.group && groups_.find(*member.group) == nullptr) member.is_detached = true;
    restore_locks(insert(std::move(member)));
  }
}

void Members::watch(const Member& member) {
  if (member.lease) return renew(member);
  context_.emit(WatchMember{member.id, member.processes});
  if (member.guards && !member.is_detached) context_.emit(ReadGuards{member.id});
}

void Members::write_counters(Counters& counters) const {
  counters.member = next_id_;
  counters.fence = reserved_fences_;
}

}  // namespace tether::core

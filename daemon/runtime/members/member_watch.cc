#include "daemon/runtime/members/member_watch.h"

#include "daemon/runtime/loop/log.h"
#include "daemon/runtime/loop/process_watch.h"
#include "daemon/runtime/members/guard_table.h"

namespace tether::runtime {

void MemberWatch::watch(const core::WatchMember& request) {
  for (const core::ProcessId process : request.processes) {
    members_[request.member].living[process] =
        watch_process(loop_, process, [this, id = request.member, process] {
          std::map<core::ProcessId, Hold>& living = members_.at(id).living;
          const auto dead = living.extract(process);
          if (living.empty()) on_event_(core::MemberDied{id});
        });
  }
}

void MemberWatch::open_guards(const core::Member& member, int fd) {
  if (!member.processes.empty())
    members_[member.id].guards = open_guard_table(member.processes[0], fd);
}

void MemberWatch::read_guards(const core::Member& member) {
  const common::Fd& table = members_[member.id].guards;
  try {
    if (!table) open_guards(member, member.guards->fd);
  } catch (const core::Refusal& refusal) {
    return log(LogLevel::warning, member.label() + ": " + refusal.what());
  }
  // The table is read in the same turn as the core checks it. Otherwise a guard that ended in
  // between would look overdue.
  loop_.post([this, id = member.id] {
    if (const auto found = members_.find(id); found != members_.end()) {
      on_event_(core::GuardsRead{id, runtime::read_guards(found->second.guards)});
    }
  });
}

}  // namespace tether::runtime

// The lifecycle takes groups and tasks from their submission to their end: start, readiness, the
// cause, the order of a stop, and restarts. It owns the groups, except for the pieces of them that
// are Owned by another part.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/core/admission/admission.h"
#include "daemon/core/members/members.h"
#include "daemon/core/resources/resources.h"
#include "daemon/core/watchdog/watchdog.h"

namespace tether::core {

class Lifecycle {
 public:
  struct State;  // Known only to the files of this folder.

  Lifecycle(Context& context, Groups& groups, Admission& admission, Members& members,
            Resources& resources, Watchdog& watchdog);
  ~Lifecycle();

  std::size_t live_groups() const;
  bool is_port_taken(int port) const;

  // Requests. Each checks everything before it changes anything, and throws Refusal.

  Answer submit(Submit request);
  Answer add_task(AddTask request);
  Answer add_items(AddItems request);
  Answer apply(Apply request);
  Answer scale(const Scale& request);
  Answer interrupt(const Interrupt& request);
  Answer send_signal(const Signal& request);
  Answer pause(const Pause& request);
  Answer restart(const Restart& request);
  void shut_down();
  Answer join(Join request);
  void leave(MemberId id);
  void report_failure(const ReportFailure& request);

  // News from the runtime, and from the timers.

  // For a task, a probe or the writing of the report.
  void on_report(const AttemptReport& report);
  void on_ports(const PortsAllocated& allocated);
  void on_revision_stored(GroupId id);
  void on_items_stored(const ItemsStored& stored);
  void on_owner_died(GroupId id);
  void on_member_died(MemberId id);
  void on_submission_failed(GroupId id);
  void on_settled(GroupId id);
  void on_outsiders_overdue(GroupId id);
  void on_unkillable(GroupId id, TaskIndex task);
  void on_restart_due(GroupId id, TaskIndex task);
  void on_probe_overdue(GroupId id, TaskIndex task);
  void on_report_overdue(GroupId id);

  // What the other parts have found.

  void start(GroupId id);
  void fail(Failure failure);
  void on_cleaned(const Resources::Cleaned& cleaned);
  void on_stacks(GroupId id, const Watchdog::Findings& findings);
  // Restarts those tasks of the TaskSpec that were launched before the change.
  void on_files_changed(GroupId id, std::size_t spec_index, const FileChange& change);
  // No culprit is waited for any longer.
  void end_settling(GroupId id);
  void rule_out_restart(GroupId id);
  // For a spare node, which has run nothing: the other nodes have got as far as that attempt.
  void skip_to_attempt(GroupId id, std::uint32_t number, std::uint32_t restarts);
  // Ends the attempt as all nodes have agreed, whatever this node took for the cause.
  void adopt(GroupId id, const Verdict& verdict);

  // Does all that the group can now do: starts tasks, stops them, restarts it or ends it.
  void advance(GroupId id);

  // Taking over from the last daemon, and what must be stored for the next.

  void restore(Restored restored);
  // Once all reports have been replayed.
  void finish_recovery();
  void write_counters(Counters& counters) const;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace tether::core

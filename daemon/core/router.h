#pragma once

#include <optional>

#include "daemon/core/core.h"
#include "daemon/core/file_watch/file_watch.h"
#include "daemon/core/nodes/nodes.h"
#include "daemon/core/nodes/private_etcd.h"
#include "daemon/core/stuck/stuck_detector.h"

namespace tether::core {

// Holds the parts. It hands each event and each timer to the part that owns it, and what that part
// finds to the lifecycle. It decides nothing itself.
class Router {
 public:
  explicit Router(Settings settings) : context_(std::move(settings)) {}

  Step step(Event event, Now now);
  bool has_changes() const;
  Changes take_changes();
  std::optional<Time> next_deadline() const;

 private:
  friend class Core;  // It answers queries from the parts.

  void route(Submit& event) { answer_ = lifecycle_.submit(std::move(event)); }
  void route(AddTask& event) { answer_ = lifecycle_.add_task(std::move(event)); }
  void route(AddItems& event) { answer_ = lifecycle_.add_items(std::move(event)); }
  void route(const ItemsStored& event) { lifecycle_.on_items_stored(event); }
  void route(const MemoryRead& event) { pass_on(admission_.on_memory_read(event)); }
  void route(Apply& event) { answer_ = lifecycle_.apply(std::move(event)); }
  void route(const Scale& event) { answer_ = lifecycle_.scale(event); }
  void route(const RevisionStored& event) { lifecycle_.on_revision_stored(event.group); }
  void route(const Interrupt& event) { answer_ = lifecycle_.interrupt(event); }
  void route(const Signal& event) { answer_ = lifecycle_.send_signal(event); }
  void route(const Pause& event) { answer_ = lifecycle_.pause(event); }
  void route(const Restart& event) { answer_ = lifecycle_.restart(event); }
  void route(const ShutDown& /*event*/) { lifecycle_.shut_down(); }
  void route(const OwnerDied& event) { lifecycle_.on_owner_died(event.group); }
  void route(const PortsAllocated& event) { lifecycle_.on_ports(event); }
  void route(Join& event) { answer_ = lifecycle_.join(std::move(event)); }
  void route(const Leave& event) { lifecycle_.leave(event.member); }
  void route(const ReportFailure& event) { lifecycle_.report_failure(event); }
  void route(const MemberDied& event) { lifecycle_.on_member_died(event.member); }
  void route(const SetQueue& event) { admission_.set_queue(event); }
  void route(const RemoveQueue& event) { admission_.remove_queue(event.name); }
  void route(AcquireLock& event) { members_.acquire_lock(std::move(event.lock)); }
  void route(const ReleaseLock& event) { members_.release_lock(event.id); }
  void route(AddResource& event) { answer_ = resources_.add(std::move(event)); }
  void route(const TakeStacks& event) { answer_ = watchdog_.take_stacks(event); }
  void route(const WatchGuards& event) { watchdog_.watch_guards(event); }
  void route(const Polled& event) { pass_on(watchdog_.on_polled(event)); }
  void route(const GuardsRead& event) { pass_on(watchdog_.on_guards_read(event)); }
  void route(EtcdNews& event) { nodes_.on_news(std::move(event)); }
  void route(const PortStored& event) { nodes_.on_port_stored(event); }
  void route(const Tick& /*event*/) { fire_timers(context_.time()); }
  void route(const Archived& event) { forget(event.group); }
  void route(const InterruptAll& event);
  void route(const Renew& event);
  void route(const RanksFound& event);
  void route(const ReleaseResource& event);
  void route(Reconfigure& event);
  void route(const AttemptReport& report);
  void route(const OtherNodesLeft& event);
  void route(const SubmissionFailed& event);
  void route(Restored& event);
  void route(Recovered& event);

  void pass_on(std::optional<Failure> failure);
  void pass_on(const std::optional<Resources::Cleaned>& cleaned);
  void pass_on(const Group& group, const std::optional<Watchdog::Findings>& findings);

  // Fires the timers that are due at `until`, earliest first.
  void fire_timers(Time until);
  void fire(const Timers::Due& due);
  // Advances each group that has changed, and starts those that may, until nothing is left to do.
  void advance_groups();
  void review_files(const Group& group);
  void forget(GroupId id);
  Counters counters() const;

  // Each may use only those above it.
  Context context_;
  Groups groups_;
  Admission admission_{context_, groups_};
  Members members_{context_, groups_};
  Resources resources_{context_, groups_, members_};
  Watchdog watchdog_{context_, groups_, members_};
  StuckDetector stuck_detector_{context_, watchdog_};
  FileWatch file_watch_{context_};
  Lifecycle lifecycle_{context_, groups_, admission_, members_, resources_, watchdog_};
  PrivateEtcd private_etcd_{context_};
  Nodes nodes_{context_, groups_, lifecycle_, watchdog_};

  Answer answer_;
  std::optional<Counters> saved_counters_ = Counters{};
};

}  // namespace tether::core

// Finds out when a group is stuck. It owns the group's sampler, a helper job that tells when all
// ranks on this node stand still, and decides from that and from the other nodes' reports. It stops
// nothing: it returns a Failure.
#pragma once

#include <optional>
#include <vector>

#include "daemon/core/context/context.h"
#include "daemon/core/context/helper_jobs.h"
#include "daemon/core/stuck/explanation.h"
#include "daemon/core/watchdog/watchdog.h"

namespace tether::core {

class StuckDetector {
 public:
  StuckDetector(Context& context, Watchdog& watchdog) : context_(context), watchdog_(watchdog) {}

  // After any change to the group: starts or ends its sampling, and warns or takes a warning back.
  void review(const Group& group);

  // Before the lifecycle has seen the report.
  void on_task_report(const Group& group, const AttemptReport& report);
  void on_sampler_report(const Group& group, const AttemptReport& report);
  void on_ranks_found(const Group& group);

  void on_start_due(const Group& group);
  void on_sampler_overdue(const Group& group);
  std::optional<Failure> on_stop_due(const Group& group, Time due);

  void restore(const Group& group, bool rebooted);

 private:
  JobRunner sampler_of(const Group& group);
  void start_soon(const Group& group);
  void halt(const Group& group);
  void on_sampler_end(const Group& group, const std::string& error);
  void judge(const Group& group);
  void warn(const Group& group, const std::vector<StillRanks>& ranks);

  Context& context_;
  Watchdog& watchdog_;
};

}  // namespace tether::core

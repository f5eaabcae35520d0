#include "daemon/core/nodes/report.h"

#include <algorithm>

namespace tether::core {
namespace {

bool has_own_cause(const GroupAttempt& attempt) {
  const std::optional<Time>& echoed_at = attempt.nodes->echoed_at;
  return attempt.cause && !attempt.nodes->verdict &&
         (!echoed_at || attempt.decided_at != echoed_at);
}

bool has_cleanups(const Group& group) {
  return !group.run.attempt.cleanup_failures.empty() ||
         std::ranges::any_of(group.resources->all, [](const auto& entry) {
           return !entry.second.is_scratch && !has_ended(entry.second.state);
         });
}

// What the ranking of failures needs of a task, with its times counted from `anchor`.
Task evidence_of(const Task& task, Now anchor) {
  const Duration time = anchor.time.time_since_epoch();
  const Duration wall = anchor.wall.time_since_epoch();
  const TaskAttempt& attempt = task.attempt;
  TaskAttempt told{.stop = {.told_at = attempt.stop.told_at},
                   .exit = attempt.exit,
                   .failure = attempt.failure,
                   .failed_at = attempt.failed_at - time,
                   .symptom = attempt.symptom,
                   .restart = {.retried = attempt.restart.retried}};
  if (told.stop.told_at) *told.stop.told_at -= time;
  if (told.symptom.printed_at) *told.symptom.printed_at -= wall;
  if (told.exit) {
    told.exit->at -= time;
    told.exit->wall -= wall;
  }
  return {.state = task.state, .attempt = std::move(told)};
}

void add_evidence(const Group& group, NodeReport& report) {
  const GroupAttempt& attempt = group.run.attempt;
  for (TaskIndex task = 0; task < group.tasks.size(); ++task) {
    if (!group.attempt(task).exit && !group.attempt(task).failure) continue;
    report.evidence.push_back(
        {group.first_rank() + task, evidence_of(group.tasks[task], *attempt.nodes->troubled_at)});
  }
  if (!report.is_done) return;
  report.has_all_evidence = true;
  report.hosts_etcd = group.run.etcd->is_serving();
  report.stacks = attempt.watch->stacks;
  for (const TaskIndex task : attempt.watch->quiet) {
    report.quiet_ranks.push_back(group.first_rank() + task);
  }
}

}  // namespace

bool has_cleaned_up(const Group& group) {
  return group.active.empty() && std::ranges::all_of(group.resources->all, [](const auto& entry) {
           return has_ended(entry.second.state);
         });
}

NodeReport report_of(const Group& group) {
  const GroupRun& run = group.run;
  const GroupAttempt& attempt = run.attempt;
  const bool is_stopping = run.state >= GroupState::stopping;
  NodeReport report{
      .attempt = attempt.number,
      .port = run.ports.size() > group.spec.free_ports.size() ? run.ports.back() : 0,
      .is_silent = group.is_silent(),
      .is_done = group.active.empty() && run.counts.pending == 0 && !run.stacks->job.is_running(),
      .has_left = run.outcome || (is_stopping && !group.roster()),
      .is_final = run.restarts.ruled_out,
      .still_ranks = run.sampling->standstill.ranks,
      .interruption = attempt.interruption};
  // Not before it is done, since each change is a write to etcd.
  report.has_cleanups = report.is_done && has_cleanups(group);
  if (has_own_cause(attempt)) {
    report.cause = attempt.cause;
    report.is_decisive = attempt.decided_at.has_value();
    if (attempt.deciding_task) report.deciding_rank = group.first_rank() + *attempt.deciding_task;
    report.stops = is_stopping || (attempt.must_stop && !attempt.settle_until);
    report.wants_stacks = attempt.watch->wants_stacks;
  }
  // During the stop each exit would be one more write to etcd, and only the last is needed.
  if (attempt.nodes->troubled_at && (report.is_done || !is_stopping)) add_evidence(group, report);
  return report;
}

}  // namespace tether::core

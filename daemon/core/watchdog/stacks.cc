// Having tether-stacks run, and reading what it says.

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "common/ranks.h"
#include "daemon/core/rules/program.h"
#include "daemon/core/rules/stack_comparison.h"
#include "daemon/core/watchdog/watchdog.h"

namespace tether::core {
namespace {

constexpr std::size_t kMostStoredStacks = 8;

}  // namespace

Answer Watchdog::take_stacks(const TakeStacks& request) {
  const Group& group = groups_.get(request.group);
  StackRequest wanted;
  if (!request.task.empty()) wanted.tasks = group.select(request.task);
  if (stack_targets(group, {wanted}).empty()) {
    throw Refusal{Refusal::Code::wrong_state,
                  fmt::format("{} has no running task{} to take stacks of", label(group),
                              request.task.empty() ? "" : " " + request.task)};
  }
  request_stacks(group, std::move(wanted));
  return {.group = group.id(), .stacks_job = group.run.stacks->job.attempt + 1};
}

void Watchdog::request_stacks(const Group& group, StackRequest request) {
  GroupWatch& watch = group.watch.edit();
  if (request.holds_stop()) {
    ++watch.stop_holds;
    if (group.spec.rendezvous) group.run.attempt.watch.edit().wants_stacks = true;
  }
  watch.waiting_requests.push_back(std::move(request));
  context_.save(group);
}

JobRunner Watchdog::taking_of(const Group& group) {
  // tether-stacks keeps to its own limit, unless the machine hardly moves.
  return {context_, group, group.run.stacks.edit().job, Role::stacks, 0, 3 * kStackTakingTime};
}

std::optional<Watchdog::Findings> Watchdog::serve_requests(const Group& group) {
  GroupWatch& watch = group.watch.edit();
  GroupStacks& stacks = group.run.stacks.edit();
  if (watch.waiting_requests.empty() || (stacks.job.is_running() && !context_.is_recovering())) {
    return std::nullopt;
  }
  watch.served_requests = std::exchange(watch.waiting_requests, {});
  // A new daemon that catches up finds a failure long after the moment that stacks would explain.
  if (context_.is_recovering() || stack_targets(group, watch.served_requests).empty()) {
    return conclude(group, "", {});
  }
  taking_of(group).start(stacks_program(context_.settings(), group));
  const auto to_store = std::ranges::find_if(
      watch.served_requests,
      [](const StackRequest& request) { return request.kind != StackRequest::Kind::by_user; });
  if (to_store != watch.served_requests.end()) {
    if (stacks.stored.size() == kMostStoredStacks) stacks.stored.erase(stacks.stored.begin());
    stacks.stored.push_back({stacks.job.attempt, context_.wall(), to_store->reason});
  }
  return std::nullopt;
}

std::optional<Watchdog::Findings> Watchdog::on_stacks_report(const Group& group,
                                                             const AttemptReport& report) {
  const auto ended = taking_of(group).on_report(report);
  return ended ? std::optional{conclude(group, ended->error, report.error_lines)} : std::nullopt;
}

std::optional<Watchdog::Findings> Watchdog::on_stacks_overdue(const Group& group) {
  const auto ended = taking_of(group).cut_short();
  return ended ? std::optional{conclude(group, ended->error, {})} : std::nullopt;
}

// `lines` are from tether-stacks: the odd task's name or nothing, and then the evidence.
Watchdog::Findings Watchdog::conclude(const Group& group, const std::string& error,
                                      const std::vector<std::string>& lines) {
  GroupWatch& watch = group.watch.edit();
  Findings findings{.requests = std::exchange(watch.served_requests, {})};
  std::vector<StackSummary> summaries;
  if (!error.empty()) {
    findings.evidence.push_back("no stacks could be taken: " + error);
  } else if (!lines.empty()) {
    const common::TaskAndRank named = common::split_rank_label(lines[0]);
    if (const std::optional<TaskSet> odd = group.find_tasks(named.task))
      findings.odd = odd->first();
    findings.odd_rank = named.rank;
    for (const std::string& line : std::span{lines}.subspan(1)) {
      if (std::optional<StackSummary> summary = summary_in(line)) {
        summaries.push_back(std::move(*summary));
      } else {
        findings.evidence.push_back(line);
      }
    }
  }
  const auto holds = std::ranges::count_if(findings.requests, &StackRequest::holds_stop);
  watch.stop_holds -= holds;
  if (holds > 0 && group.spec.rendezvous) keep_for_other_nodes(group, std::move(summaries));
  context_.save(group);
  context_.emit(Changed{group.id()});
  return findings;
}

void Watchdog::keep_for_other_nodes(const Group& group, std::vector<StackSummary> summaries) {
  GroupAttempt::Watch& kept = group.run.attempt.watch.edit();
  if (!kept.stacks.empty()) return;
  kept.stacks = std::move(summaries);
  kept.quiet.clear();
  const std::optional<Now>& troubled_at = group.run.attempt.nodes->troubled_at;
  for (const auto& [task, watched] : group.watch->tasks) {
    if (troubled_at && group.tasks[task].state == TaskState::running &&
        watched.signs.last_sign() <= troubled_at->time) {
      kept.quiet.push_back(task);
    }
  }
}

void Watchdog::call_off(const Group& group) { taking_of(group).call_off(); }

void Watchdog::adopt_taking(const Group& group, std::uint32_t attempt) {
  // Whoever wanted these stacks has gone, so the taking's time is up at once.
  group.run.stacks.edit().job = {.attempt = attempt, .deadline = context_.time()};
}

void Watchdog::restore(const Group& group, bool rebooted) {
  restart_periods(group);
  if (!group.run.stacks->job.is_running()) return;
  if (rebooted) return taking_of(group).forget();
  taking_of(group).find(std::nullopt);
}

}  // namespace tether::core

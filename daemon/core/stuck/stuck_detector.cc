#include "daemon/core/stuck/stuck_detector.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/ranks.h"
#include "daemon/core/rules/deadlines.h"
#include "daemon/core/rules/program.h"
#include "daemon/core/stuck/progress.h"

namespace tether::core {
namespace {

using namespace std::chrono_literals;

// A command that is over sooner is never sampled.
constexpr Duration kSamplerDelay = 2s;
constexpr Duration kLauncherSearchPeriod = 10s;
constexpr std::size_t kMostTasksSearched = 64;
constexpr std::uint32_t kMostSamplerFailures = 3;
// If the daemon stood still, the machine may have. The sampler gets this long to say so.
constexpr Duration kTimeAfterFreeze = 5s;

bool is_watched(const Group& group) {
  return group.spec.when_stuck != WhenStuck::off && has_deadlines(group);
}

std::optional<Explanation> explain_for(const Group& group, const std::vector<StillRanks>& ranks,
                                       std::optional<Time> now) {
  const Time since = group.run.sampling->still_since;
  return explain(ranks, group.spec.when_stuck == WhenStuck::stop,
                 now ? std::optional{*now - since} : std::nullopt);
}

// Those of all nodes. None if any rank moves.
std::vector<StillRanks> still_ranks(const Group& group) {
  const std::vector<StillRanks>& own = group.run.sampling->standstill.ranks;
  if (own.empty() || !group.roster()) return own;
  if (group.summary->attempt != group.run.attempt.number) return {};
  return group.summary->still_ranks;
}

// The cause with which the group would fail.
Cause cause_from(const Group& group, Explanation explanation) {
  common::TaskAndRank named = common::split_rank_label(explanation.culprit);
  const std::size_t dot = named.task.rfind('.');
  const auto spec = group.spec_by_name.find(std::string_view{named.task}.substr(0, dot));
  if (!named.rank && spec != group.spec_by_name.end() &&
      group.task_specs[spec->second].replicas > 0)
    named.rank = common::parse_number<std::uint32_t>(named.task.substr(dot + 1));
  return {.kind = CauseKind::stall,
          .task = std::move(named.task),
          .message = std::move(explanation.message),
          .evidence = std::move(explanation.evidence),
          .rank = named.rank};
}

}  // namespace

JobRunner StuckDetector::sampler_of(const Group& group) {
  return {context_, group, group.run.sampling.edit().job, Role::sampler, 0, std::nullopt};
}

void StuckDetector::review(const Group& group) {
  if (context_.is_recovering() || has_ended(group.run.state)) return;
  const GroupSampling& sampling = *group.run.sampling;
  if (!is_watched(group)) halt(group);
  // A sampler that has been told to end must be gone before the next one starts.
  const bool may_start = is_watched(group) && !(sampling.job.is_running() && sampling.job.overdue);
  context_.set_timer({group.id(), TimerKind::sampler_start},
                     may_start ? sampling.start_at : std::nullopt);
  judge(group);
  context_.set_deadline({group.id(), TimerKind::stuck}, sampling.stop_at);
}

void StuckDetector::start_soon(const Group& group) {
  GroupSampling& sampling = group.run.sampling.edit();
  const Time soon = context_.time() + std::min(kSamplerDelay, least_wait(group.spec) / 4);
  sampling.start_at = least(sampling.start_at, std::optional{soon});
  context_.revisit(group);
  if (sampling.job.is_running() && !std::exchange(sampling.is_outdated, true)) context_.save(group);
}

void StuckDetector::halt(const Group& group) {
  GroupSampling& sampling = group.run.sampling.edit();
  if (!sampling.job.is_running() || sampling.job.overdue) return;
  sampler_of(group).cut_short();
  sampling.standstill = {};
  start_soon(group);
}

void StuckDetector::on_task_report(const Group& group, const AttemptReport& report) {
  const auto task = static_cast<TaskIndex>(report.key.index);
  const bool has_just_started = report.pid && !report.gone && !group.attempt(task).pid;
  if (has_just_started && sampling_of(group, task) != Sampling::never) start_soon(group);
}

void StuckDetector::on_ranks_found(const Group& group) {
  if (has_ended(group.run.state) || group.run.sampling->has_launcher) return;
  group.run.sampling.edit().has_launcher = true;
  group.run.sampling.edit().start_at = context_.time();
  context_.save(group);
}

void StuckDetector::on_start_due(const Group& group) {
  GroupSampling& sampling = group.run.sampling.edit();
  context_.revisit(group);
  if (sampling.job.is_running()) {
    sampler_of(group).cut_short();
    return;
  }
  sampling.start_at.reset();
  FindRanks search{group.id()};
  for (const TaskIndex task : group.active) {
    const Sampling wanted = sampling_of(group, task);
    if (wanted == Sampling::never || !group.attempt(task).pid) continue;
    if (wanted == Sampling::always || sampling.has_launcher) {
      sampling.is_outdated = false;
      return sampler_of(group).start(sampler_program(context_.settings(), group));
    }
    if (search.keepers.size() < kMostTasksSearched)
      search.keepers.push_back(group.attempt(task).keeper);
  }
  if (search.keepers.empty()) return;
  context_.emit(std::move(search));
  // All groups search at the same moments, so that the daemon wakes once for them.
  const Duration period = std::min(kLauncherSearchPeriod, least_wait(group.spec) / 2);
  sampling.start_at = Time{(context_.time().time_since_epoch() / period + 1) * period};
}

void StuckDetector::on_sampler_report(const Group& group, const AttemptReport& report) {
  GroupSampling& sampling = group.run.sampling.edit();
  if (!sampling.job.is_running() || report.key.attempt != sampling.job.attempt) return;
  if (report.standstill && !sampling.job.overdue && *report.standstill != sampling.standstill) {
    sampling.standstill = *report.standstill;
    sampling.longest_wait = std::max(sampling.longest_wait, sampling.standstill.longest_wait);
    context_.save(group);
  }
  if (const auto ended = sampler_of(group).on_report(report)) on_sampler_end(group, ended->error);
}

void StuckDetector::on_sampler_overdue(const Group& group) {
  if (const auto ended = sampler_of(group).cut_short()) on_sampler_end(group, ended->error);
}

void StuckDetector::on_sampler_end(const Group& group, const std::string& error) {
  GroupSampling& sampling = group.run.sampling.edit();
  sampling.standstill = {};
  if (error.empty() || sampling.job.overdue) return;
  if (++sampling.failures < kMostSamplerFailures) return start_soon(group);
  if (sampling.failures > kMostSamplerFailures) return;
  const std::string message = "tether-sampler has failed, so a hang may go unnoticed: " + error;
  context_.log(group, "sampler_failed", message);
  context_.notice(group, message);
}

void StuckDetector::judge(const Group& group) {
  GroupSampling& sampling = group.run.sampling.edit();
  const std::vector<StillRanks> ranks = still_ranks(group);
  const bool is_stuck = is_watched(group) && explain_for(group, ranks, std::nullopt);
  if (is_stuck == sampling.stuck.has_value()) return;
  if (is_stuck) {
    warn(group, ranks);
  } else {
    // After a restart of the daemon, the other nodes' reports take a moment to come.
    if (is_watched(group) && group.roster() && group.peers->empty()) return;
    sampling.stuck.reset();
    sampling.stop_at.reset();
    if (is_watched(group) && !group.active.empty()) {
      context_.log(group, "unstuck");
      context_.notice(group, label(group) + " moves again");
    }
  }
  context_.save(group);
  context_.emit(Changed{group.id()});
}

void StuckDetector::warn(const Group& group, const std::vector<StillRanks>& ranks) {
  GroupSampling& sampling = group.run.sampling.edit();
  const Time now = context_.time();
  sampling.still_since = sampling.standstill.since;
  // The node that was the last to report has stood still for about as long as it takes to be sure.
  if (group.roster()) {
    sampling.still_since = std::max(
        sampling.still_since, now - learned_wait(least_wait(group.spec), sampling.longest_wait));
  }
  const Explanation found = *explain_for(group, ranks, now);
  const Cause cause = cause_from(group, found);
  sampling.stuck = {.task = cause.task,
                    .rank = cause.rank,
                    .since = context_.wall() - (now - sampling.still_since),
                    .summary = explain_for(group, ranks, std::nullopt)->headline(),
                    .evidence = found.evidence};
  ++sampling.times_stuck;
  const std::optional<TaskSet> task = group.find_tasks(cause.task);
  context_.log(group, task ? std::optional{task->first()} : std::nullopt, "stuck",
               found.headline());
  context_.notice(group, fmt::format("{} looks stuck: {}", label(group), found.headline()));
  for (const std::string& sentence : found.evidence) context_.notice(group, "  " + sentence);
  context_.emit(FoundStuck{group.id()});

  if (group.spec.when_stuck == WhenStuck::stop && !group.spec.warn_on_stall) {
    sampling.stop_at = sampling.still_since + group.spec.stall_floor;
    if (*sampling.stop_at <= now) return;  // The stop takes the stacks.
  }
  watchdog_.request_stacks(
      group, {.kind = StackRequest::Kind::warning, .reason = found.headline(), .at = now});
}

std::optional<Failure> StuckDetector::on_stop_due(const Group& group, Time due) {
  const Time now = context_.time();
  const auto found = explain_for(group, still_ranks(group), now);
  if (!found || now - due > kHeldUp) {
    group.run.sampling.edit().stop_at = now + kTimeAfterFreeze;
    context_.save(group);
    return std::nullopt;
  }
  Cause cause = cause_from(group, *found);
  context_.log(group, "stalled", describe(cause));
  watchdog_.request_stacks(
      group, {.kind = StackRequest::Kind::stuck, .reason = describe(cause), .at = now});
  return Failure{.group = group.id(), .cause = std::move(cause), .at = now};
}

void StuckDetector::restore(const Group& group, bool rebooted) {
  const GroupSampling& sampling = *group.run.sampling;
  if (sampling.stuck && !rebooted) context_.emit(FoundStuck{group.id()});
  if (sampling.job.is_running() && rebooted) {
    group.run.sampling.edit().standstill = {};
    sampler_of(group).forget();
  } else if (sampling.job.is_running()) {
    sampler_of(group).find(std::nullopt);
  }
  if (!group.active.empty() && (!sampling.job.is_running() || sampling.is_outdated))
    start_soon(group);
}

}  // namespace tether::core

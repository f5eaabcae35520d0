#include "daemon/core/rules/ranking.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "common/diagnosis/collectives.h"
#include "common/text.h"

namespace tether::core {
namespace {

// What happened longer than this before the first victim's error cannot have caused it.
constexpr Duration kShortlyBefore = std::chrono::seconds{2};
constexpr std::size_t kMostNamed = 4;

const TaskAttempt& first_of(const Group& group) {
  return group.attempt(*group.run.attempt.deciding_task);
}
bool is_victim(const TaskAttempt& task) { return task.symptom.victim != Victim::no; }

WallTime error_time(const TaskAttempt& task) {
  return task.symptom.printed_at.value_or(task.exit ? task.exit->wall : WallTime{});
}

template <typename Predicate>
std::vector<TaskIndex> tasks_where(const Group& group, Predicate holds) {
  std::vector<TaskIndex> found;
  for (TaskIndex task = 0; task < group.tasks.size(); ++task) {
    if (!group.tasks[task].is_removed && holds(group.attempt(task), task)) found.push_back(task);
  }
  return found;
}

// When the trouble showed. The first victim to exit need not be the first to have printed.
WallTime onset_of(const Group& group) {
  WallTime onset = error_time(first_of(group));
  for (const Task& each : group.tasks) {
    const TaskAttempt& task = each.attempt;
    if (is_victim(task) && task.failure && !task.restart.retried)
      onset = std::min(onset, error_time(task));
  }
  return onset;
}

// A culprit can show itself until the stop. A group that keeps going has none, so `settle` limits
// it.
bool is_in_time(const Group& group, Time at) {
  return !group.spec.keep_going || at <= first_of(group).failed_at + group.spec.settle;
}

bool failed_by_itself(const Group& group, const TaskAttempt& task) {
  return task.failure && !task.restart.retried && !is_missed_deadline(*task.failure) &&
         is_in_time(group, task.failed_at);
}

bool was_stopped_with_error(const TaskAttempt& task) {
  return !task.failure && task.exit && task.was_told() && task.symptom.is_explicit &&
         !is_victim(task);
}

bool printed_before_stop(const TaskAttempt& task) {
  return error_time(task) < task.exit->wall - (task.exit->at - *task.stop.told_at);
}

// It looked stuck, but had met the same trouble as the others.
bool was_slow_victim(const TaskAttempt& task) {
  return is_victim(task) && task.exit && (!task.was_told() || printed_before_stop(task));
}

bool left_after(const Group& group, TaskIndex task, WallTime onset) {
  const TaskAttempt& current = group.attempt(task);
  return first_of(group).symptom.victim == Victim::cut_off &&
         group.spec_of(task).kind == TaskKind::job &&
         group.schedule.stages[group.spec_index(task)].needed_by.empty() && current.exit &&
         current.exit->code == 0 && !current.was_told() && !is_victim(current) &&
         current.exit->wall >= onset - kShortlyBefore && is_in_time(group, current.exit->at);
}

std::string names_of(const Group& group, const std::vector<TaskIndex>& tasks) {
  std::string names;
  for (std::size_t i = 0; i < std::min(tasks.size(), kMostNamed); ++i) {
    names += (i > 0 ? ", " : "") + group.task_name(tasks[i]);
  }
  if (tasks.size() <= kMostNamed) return names;
  return fmt::format("{} and {} more", names, tasks.size() - kMostNamed);
}

// Ranks, ports and addresses differ between errors that are otherwise the same.
std::string without_numbers(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isdigit(c) != 0; });
  return text;
}

std::vector<TaskIndex> failed_like_first(const Group& group) {
  const TaskAttempt& first = first_of(group);
  const std::string error = without_numbers(first.symptom.message);
  return tasks_where(group, [&](const TaskAttempt& task, TaskIndex) {
    if (!error.empty()) return without_numbers(task.symptom.message) == error;
    return task.failure && task.failure->message == first.failure->message;
  });
}

template <typename Key>
TaskIndex least_by(const Group& group, const std::vector<TaskIndex>& tasks, Key key) {
  return std::ranges::min(tasks, {}, [&](TaskIndex task) { return key(group.attempt(task)); });
}

Cause unfinished_failure(const Group& group, TaskIndex task) {
  const Symptom& symptom = group.attempt(task).symptom;
  Cause cause = cause_in(symptom);
  cause.task = group.task_name(task);
  cause.rank = blamed_rank(group, task, symptom.rank);
  cause.evidence.emplace_back("it had printed this, and was still exiting when it was stopped");
  return cause;
}

// What the counters of NCCL and gloo say, among the replicas of the task that failed first.
std::optional<Cause> from_counters(const Group& group, bool from_silence) {
  std::vector<TaskIndex> peers;
  std::vector<diagnosis::RankProgress> ranks;
  for (const TaskIndex task : group.tasks_of(group.spec_index(*group.run.attempt.deciding_task))) {
    if (group.tasks[task].is_removed) continue;
    peers.push_back(task);
    const TaskAttempt& attempt = group.attempt(task);
    if (from_silence && !attempt.exit) return std::nullopt;  // It may yet report a timeout.
    ranks.push_back({group.task_name(task), blamed_rank(group, task, attempt.symptom.rank),
                     attempt.symptom.collectives});
  }
  std::optional<diagnosis::Disagreement> found = diagnosis::compare_collectives(ranks);
  if (!found || found->is_from_silence != from_silence) return std::nullopt;
  Cause cause{.kind = CauseKind::stall,
              .message = std::move(found->message),
              .evidence = std::move(found->evidence)};
  if (!found->culprits.empty()) {
    cause.task = ranks[found->culprits[0]].name;
    cause.rank = ranks[found->culprits[0]].rank;
    const Symptom& symptom = group.attempt(peers[found->culprits[0]]).symptom;
    if (symptom.is_explicit && symptom.victim == Victim::no)
      cause.evidence.push_back("it had printed: " + symptom.message);
    if (!symptom.place.empty()) cause.evidence.push_back("it was at " + symptom.place);
    std::ranges::copy(symptom.evidence, std::back_inserter(cause.evidence));
  }
  std::ranges::copy(group.run.attempt.stack_evidence, std::back_inserter(cause.evidence));
  return cause;
}

std::optional<Cause> find_culprit(const Group& group) {
  const std::vector<TaskIndex> failed = tasks_where(group, [&](const TaskAttempt& task, TaskIndex) {
    return !is_victim(task) && failed_by_itself(group, task);
  });
  if (!failed.empty()) return group.attempt(least_by(group, failed, error_time)).failure;

  const WallTime onset = onset_of(group);
  const std::vector<TaskIndex> exiting =
      tasks_where(group, [&](const TaskAttempt& task, TaskIndex) {
        return was_stopped_with_error(task) && printed_before_stop(task) &&
               error_time(task) >= onset - kShortlyBefore;
      });
  if (!exiting.empty()) return unfinished_failure(group, least_by(group, exiting, error_time));

  if (std::optional<Cause> cause = from_counters(group, false)) return cause;

  const std::vector<TaskIndex> leavers = tasks_where(
      group, [&](const TaskAttempt&, TaskIndex task) { return left_after(group, task, onset); });
  if (!leavers.empty()) {
    const auto distance = [&](const TaskAttempt& task) {
      return std::chrono::abs(task.exit->wall - onset);
    };
    const TaskIndex leaver = least_by(group, leavers, distance);
    return Cause{.kind = CauseKind::early_exit,
                 .task = group.task_name(leaver),
                 .exit_code = 0,
                 .message = "exited with code 0 while the others still needed it",
                 .rank = group.rank_of(leaver)};
  }

  const std::optional<TaskIndex> stuck = group.run.attempt.stuck_task;
  if (!stuck || was_slow_victim(group.attempt(*stuck))) return from_counters(group, true);
  Cause cause{
      .kind = CauseKind::stall,
      .task = group.task_name(*stuck),
      .message = "stayed alive and silent while the others failed for want of it",
      .evidence = group.run.attempt.stack_evidence,
      .rank = group.run.attempt.stuck_rank ? group.run.attempt.stuck_rank : group.rank_of(*stuck)};
  // It may have hung while it cleaned up after an error, which only the stop let it print.
  if (const TaskAttempt& task = group.attempt(*stuck);
      was_stopped_with_error(task) && !printed_before_stop(task)) {
    cause.evidence.insert(cause.evidence.begin(),
                          "once it was stopped, it printed: " + task.symptom.message);
  }
  return cause;
}

std::string about_victims(const Group& group, const std::vector<TaskIndex>& victims) {
  const TaskAttempt& victim = group.attempt(victims[0]);
  const std::string error = victim.symptom.message.empty() && victim.exit
                                ? describe(*victim.exit)
                                : common::shorten(victim.symptom.message, 100);
  return names_of(group, victims) + (victims.size() > 1 ? " are victims: " : " is a victim: ") +
         error;
}

}  // namespace

std::optional<std::uint32_t> blamed_rank(const Group& group, TaskIndex task,
                                         std::optional<std::uint32_t> printed) {
  const std::optional<std::uint32_t> own = group.rank_of(task);
  return printed && (!own || group.attempt(task).symptom.fault) ? printed : own;
}

Cause rank_failures(const Group& group) {
  const TaskAttempt& first = first_of(group);
  if (!group.is_linked()) return *first.failure;
  const std::optional<Cause> culprit = is_victim(first) ? find_culprit(group) : std::nullopt;
  Cause cause = culprit.value_or(*first.failure);
  std::vector<TaskIndex> alike = culprit ? std::vector<TaskIndex>{} : failed_like_first(group);
  if (alike.size() == group.tasks.size() - group.run.counts.removed) {
    cause.evidence.push_back(
        fmt::format("all {} tasks failed alike, so none of them is the culprit", alike.size()));
    return cause;
  }
  std::erase(alike, *group.run.attempt.deciding_task);
  if (!alike.empty()) cause.evidence.push_back(names_of(group, alike) + " failed alike");
  const std::vector<TaskIndex> victims =
      tasks_where(group, [&](const TaskAttempt& task, TaskIndex index) {
        // Where the ranks merely disagree, none is another's victim.
        return is_victim(task) && !cause.task.empty() && group.task_name(index) != cause.task;
      });
  if (!culprit && is_victim(first)) {
    cause.evidence.emplace_back(
        "the evidence is thin: this looks like a victim's error, but no task shows itself as the "
        "culprit, so the first failure is kept");
  } else if (!victims.empty()) {
    cause.evidence.push_back(about_victims(group, victims));
  }
  return cause;
}

bool awaits_culprit(const Group& group) {
  return group.is_linked() && group.spec.settle > Duration{} && is_victim(first_of(group)) &&
         !find_culprit(group);
}

bool left_too_early(const Group& group, TaskIndex task) {
  // This is asked at each exit, so it does not look for an earlier onset among all the tasks.
  return group.run.attempt.deciding_task && left_after(group, task, error_time(first_of(group)));
}

std::vector<TaskIndex> stuck_suspects(const Group& group) {
  const TaskAttempt& first = first_of(group);
  if (!may_wait_for_peer(first.symptom.victim)) return {};
  const TaskSet peers = group.tasks_of(group.spec_index(*group.run.attempt.deciding_task));
  std::vector<TaskIndex> suspects;
  for (const auto& [task, watched] : group.watch->tasks) {
    // A connection that was cut accuses only a replica: a service is quiet when all is well.
    const bool is_related = peers.contains(task) || first.symptom.victim == Victim::waited;
    if (is_related && group.tasks[task].state == TaskState::running &&
        watched.signs.last_sign() <= first.failed_at) {
      suspects.push_back(task);
    }
  }
  return suspects;
}

std::optional<TaskIndex> stuck_among(const std::vector<TaskIndex>& suspects,
                                     std::optional<TaskIndex> odd) {
  if (std::ranges::count(suspects, odd) > 0) return odd;
  return suspects.size() == 1 ? std::optional{suspects[0]} : std::nullopt;
}

}  // namespace tether::core

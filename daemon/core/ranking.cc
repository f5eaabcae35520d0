#include "daemon/core/ranking.h"

#include <algorithm>
#include <cctype>

#include "common/text.h"

namespace tether::core {
namespace {

// What happened longer than this before the first victim's error is not what it stumbled over.
constexpr Duration kShortlyBefore = std::chrono::seconds{2};
constexpr std::size_t kMostNamed = 4;

const Task& first_of(const Group& group) { return group.tasks[*group.run.deciding_task]; }
bool is_victim(const Task& task) { return task.symptom.victim != Victim::no; }

WallTime error_time(const Task& task) {
  return task.symptom.printed_at.value_or(task.exit ? task.exit->wall : WallTime{});
}

bool failed_by_itself(const Task& task) {
  return task.failure && !task.retried && task.failure->kind != CauseKind::timeout &&
         task.failure->kind != CauseKind::stall;
}

// It had printed an error of its own, and was on its way out when the stop reached it.
bool was_failing(const Group& group, const Task& task) {
  return !task.failure && task.was_told() && task.symptom.is_explicit &&
         error_time(task) >= error_time(first_of(group)) - kShortlyBefore;
}

template <typename Predicate>
std::vector<TaskIndex> tasks_where(const Group& group, Predicate holds) {
  std::vector<TaskIndex> found;
  for (TaskIndex task = 0; task < group.tasks.size(); ++task) {
    if (holds(group.tasks[task], task)) found.push_back(task);
  }
  return found;
}

std::string names_of(const Group& group, const std::vector<TaskIndex>& tasks) {
  std::string names;
  for (std::size_t i = 0; i < std::min(tasks.size(), kMostNamed); ++i) {
    names += (i > 0 ? ", " : "") + group.task_name(tasks[i]);
  }
  if (tasks.size() <= kMostNamed) return names;
  return names + " and " + std::to_string(tasks.size() - kMostNamed) + " more";
}

// Ranks, ports and addresses differ between errors that are otherwise the same.
std::string without_numbers(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isdigit(c) != 0; });
  return text;
}

bool all_failed_alike(const Group& group) {
  const Task& first = first_of(group);
  const std::string error = without_numbers(first.symptom.message);
  return std::all_of(group.tasks.begin(), group.tasks.end(), [&](const Task& task) {
    if (!error.empty()) return without_numbers(task.symptom.message) == error;
    return task.failure && task.failure->message == first.failure->message;
  });
}

TaskIndex earliest(const Group& group, const std::vector<TaskIndex>& tasks) {
  return *std::min_element(tasks.begin(), tasks.end(), [&](TaskIndex a, TaskIndex b) {
    return error_time(group.tasks[a]) < error_time(group.tasks[b]);
  });
}

std::optional<Cause> find_culprit(const Group& group) {
  const std::vector<TaskIndex> failing = tasks_where(group, [&](const Task& task, TaskIndex) {
    return !is_victim(task) && (failed_by_itself(task) || was_failing(group, task));
  });
  if (!failing.empty()) {
    const TaskIndex culprit = earliest(group, failing);
    const Task& task = group.tasks[culprit];
    if (task.failure) return task.failure;
    return Cause{.kind = task.symptom.out_of_memory ? CauseKind::oom : CauseKind::exit,
                 .task = group.task_name(culprit),
                 .message = task.symptom.message,
                 .evidence = {"it had printed this, and was still exiting when it was stopped"}};
  }
  const std::vector<TaskIndex> leavers =
      tasks_where(group, [&](const Task&, TaskIndex task) { return left_too_early(group, task); });
  if (!leavers.empty()) {
    return Cause{.kind = CauseKind::early_exit,
                 .task = group.task_name(earliest(group, leavers)),
                 .exit_code = 0,
                 .message = "exited with code 0 while the others still needed it"};
  }
  if (!group.run.stuck_task) return std::nullopt;
  return Cause{.kind = CauseKind::stall,
               .task = group.task_name(*group.run.stuck_task),
               .message = "stayed alive and silent while the others failed for want of it",
               .evidence = group.run.stack_evidence};
}

}  // namespace

Cause rank_failures(const Group& group) {
  const Task& first = first_of(group);
  if (!group.is_linked()) return *first.failure;
  const std::optional<Cause> culprit = is_victim(first) ? find_culprit(group) : std::nullopt;
  Cause cause = culprit.value_or(*first.failure);
  const std::vector<TaskIndex> victims =
      tasks_where(group, [](const Task& task, TaskIndex) { return is_victim(task); });
  if (!culprit && all_failed_alike(group)) {
    cause.evidence.push_back("all " + std::to_string(group.tasks.size()) +
                             " tasks failed alike, so none of them is the culprit");
  } else if (!culprit && is_victim(first)) {
    cause.evidence.emplace_back(
        "the evidence is thin: this looks like a victim's error, but no task shows itself as the "
        "culprit, so the first failure is kept");
  } else if (!victims.empty()) {
    const Task& victim = group.tasks[victims[0]];
    const std::string error = victim.symptom.message.empty() && victim.exit
                                  ? describe(*victim.exit)
                                  : common::shorten(victim.symptom.message, 160);
    cause.evidence.push_back(names_of(group, victims) +
                             (victims.size() > 1 ? " are victims: " : " is a victim: ") + error);
  }
  return cause;
}

bool awaits_culprit(const Group& group) {
  return group.is_linked() && group.spec.settle > Duration{} && is_victim(first_of(group)) &&
         !find_culprit(group);
}

bool left_too_early(const Group& group, TaskIndex task) {
  const Task& current = group.tasks[task];
  return group.run.deciding_task && first_of(group).symptom.victim == Victim::cut_off &&
         group.spec_of(task).kind == TaskKind::job &&
         group.stages[group.spec_index(task)].needed_by.empty() && current.exit &&
         current.exit->code == 0 && !current.was_told() && !is_victim(current) &&
         current.exit->wall >= error_time(first_of(group)) - kShortlyBefore;
}

std::vector<TaskIndex> stuck_suspects(const Group& group) {
  const Task& first = first_of(group);
  if (first.symptom.victim == Victim::refused || first.symptom.victim == Victim::no) return {};
  const TaskRange peers = group.tasks_of(group.spec_index(*group.run.deciding_task));
  std::vector<TaskIndex> suspects;
  for (const auto& [task, vitals] : group.vitals) {
    // A connection that was cut accuses only a replica: a service is quiet when all is well.
    const bool is_related = peers.contains(task) || first.symptom.victim == Victim::waited;
    if (is_related && group.tasks[task].state == TaskState::running &&
        vitals.pulse.last_sign() <= first.failed_at) {
      suspects.push_back(task);
    }
  }
  return suspects;
}

}  // namespace tether::core

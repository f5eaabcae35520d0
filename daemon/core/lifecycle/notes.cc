#include "daemon/core/lifecycle/notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "common/text.h"
#include "daemon/core/rules/restart_policy.h"

namespace tether::core {
namespace {

constexpr std::size_t kMostCrashesNoted = 5;
constexpr std::size_t kLongestCrash = 300;

// Empty if the task ended as a task that is told to stop may. Many programs then exit with a code
// other than 0, and lose their connections to tasks that were quicker.
std::string crash_of(const TaskSpec& spec, const TaskAttempt& attempt, const Symptom& symptom) {
  const Exit& exit = *attempt.exit;
  if (exit.code == 0 || asks_again(spec, exit.code) || symptom.victim != Victim::no) return "";
  const WallTime told_at = exit.wall - (exit.at - *attempt.stop.told_at);
  if (symptom.is_explicit && symptom.printed_at >= told_at) {
    return common::shorten(symptom.message, kLongestCrash);
  }
  for (const int fault : {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE}) {
    if (exit.signal == fault && spec.stop_signal != fault) return describe(exit);
  }
  return "";
}

std::string about_attempts(std::uint32_t attempts, std::uint32_t alike, const GroupSpec& spec) {
  std::string count = fmt::format("{} attempts", attempts);
  if (alike < 2) return count;
  return fmt::format("{}, and {} failed alike{}", count,
                     alike >= attempts ? "all" : fmt::format("the last {}", alike),
                     is_too_often(spec, alike) ? ", which is the limit of max-same-failures" : "");
}

}  // namespace

void note_crash_while_stopping(State& state, Group& group, TaskIndex task, const Symptom& symptom) {
  const TaskAttempt& attempt = group.attempt(task);
  if (!attempt.exit || !attempt.was_told()) return;
  if (attempt.failure && !is_missed_deadline(*attempt.failure)) return;
  const std::string crash = crash_of(group.spec_of(task), attempt, symptom);
  if (crash.empty()) return;
  state.context.log(group, task, "task_crashed", "while stopping: " + crash);
  std::vector<std::string>& notes = group.run.attempt.notes;
  if (notes.size() < kMostCrashesNoted) {
    notes.push_back(fmt::format("{} crashed while stopping: {}", group.task_name(task), crash));
  } else if (notes.size() == kMostCrashesNoted) {
    notes.emplace_back("more tasks crashed while stopping; `tether events` has them all");
  }
  state.touch(group);
}

void note_attempts(Group& group) {
  GroupAttempt& attempt = group.run.attempt;
  if (!attempt.cause || !is_worth_a_restart(*attempt.cause)) return;
  if (attempt.number > 1) {
    attempt.notes.push_back("there were " +
                            about_attempts(attempt.number, same_failures(group), group.spec));
  }
  const std::optional<TaskSet> blamed = group.find_tasks(attempt.cause->task);
  if (!blamed) return;
  // A restart of the group counts as an attempt of each task too.
  const Task& task = group.tasks[blamed->first()];
  if (task.attempt.failure && task.attempt.number > attempt.number) {
    attempt.notes.push_back(attempt.cause->task + " had " +
                            about_attempts(task.attempt.number, task.same_failures, group.spec));
  }
}

void note_input(Group& group) {
  GroupRun& run = group.run;
  if (!run.input_error.empty()) {
    std::string message = "its input broke off: " + run.input_error;
    if (run.attempt.cause) {
      run.attempt.notes.push_back(std::move(message));
    } else {
      run.attempt.cause = {.kind = CauseKind::spawn, .exit_code = 125, .message = message};
    }
  } else if (!run.counts.may_grow) {
    return;
  }
  run.attempt.notes.push_back(
      fmt::format("the batch has only the first {} of its input, and a restart gets no more",
                  group.task_specs[0].items.size() == 1
                      ? "item"
                      : fmt::format("{} items", group.task_specs[0].items.size())));
}

}  // namespace tether::core

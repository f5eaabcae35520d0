#include "client/cli/group_options.h"

#include <cstdint>

#include "client/cli/terminal.h"
#include "common/text.h"

namespace tether::cli {
namespace {

template <typename Field, typename Value>
void set_if_given(Field& field, const std::optional<Value>& value) {
  if (value) field = *value;
}

std::optional<unsigned> count(const Arguments& arguments, const std::string& option,
                              unsigned lowest = 1) {
  const auto number = arguments.number(option, lowest, UINT32_MAX);
  return number ? std::optional{static_cast<unsigned>(*number)} : std::nullopt;
}

std::optional<OnStall> on_stall(const Arguments& arguments) {
  const std::optional<std::string> word = arguments.text("on-stall");
  if (!word) return std::nullopt;
  if (*word == "stop") return OnStall::stop;
  if (*word == "warn") return OnStall::warn;
  throw UsageError("--on-stall: " + common::in_quotes(*word) + R"( is neither "stop" nor "warn")");
}

void apply_task_options(const Arguments& arguments, TaskSpec& task) {
  for (const std::string& entry : arguments.all("env")) {
    const std::size_t equals = entry.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw UsageError("--env: " + common::in_quotes(entry) + " is not KEY=VALUE");
    }
    task.env[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  set_if_given(task.cwd, arguments.text("cwd"));
  set_if_given(task.timeout, arguments.duration("task-timeout"));
  set_if_given(task.heartbeat, arguments.duration("heartbeat"));
  set_if_given(task.ready_timeout, arguments.duration("ready-timeout"));
  set_if_given(task.grace, arguments.duration("grace"));
  set_if_given(task.stop_signal, arguments.signal("stop-signal"));
  set_if_given(task.gpus, count(arguments, "gpus", 0));
  set_if_given(task.memory, arguments.size("memory"));
  set_if_given(task.cpus, arguments.positive_number("cpus"));
  set_if_given(task.max_processes, count(arguments, "max-processes"));
  if (const std::optional<unsigned> retries = count(arguments, "retries", 0)) {
    task.restart = *retries > 0 ? Restart::on_failure : Restart::never;
    task.max_restarts = *retries > 0 ? retries : std::nullopt;
  }
  if (arguments.has("tty") || task.terminal) {
    task.terminal = terminal_size().value_or(TerminalSize{});
  }
}

void apply_group_options(const Arguments& arguments, GroupSpec& group) {
  set_if_given(group.name, arguments.text("name"));
  set_if_given(group.max_parallel, count(arguments, "jobs"));
  set_if_given(group.timeout, arguments.duration("timeout"));
  set_if_given(group.stall, arguments.duration("stall"));
  set_if_given(group.on_stall, on_stall(arguments));
  set_if_given(group.settle, arguments.duration("settle"));
  set_if_given(group.max_restarts, count(arguments, "max-restarts", 0));
  set_if_given(group.queue, arguments.text("queue"));
  set_if_given(group.priority, arguments.integer("priority"));
  set_if_given(group.log_dir, arguments.text("log-dir"));
  if (arguments.has("keep-going")) group.keep_going = true;
  if (arguments.has("after")) group.after = arguments.all("after");
}

}  // namespace

std::vector<Option> with_task_options(std::vector<Option> own) {
  own.insert(own.end(),
             {{"env", 'e', "KEY=VALUE", "Set a variable; may be repeated"},
              {"cwd", 0, "DIR", "Run in this folder"},
              {"task-timeout", 0, "D", "Fail a task that has run this long"},
              {"heartbeat", 0, "D", "A task has stalled when it has not beaten for this long"},
              {"ready-timeout", 0, "D", "Time for a task to be ready, or to beat first (60s)"},
              {"retries", 0, "N", "Start a task again when it fails, at most N times"},
              {"grace", 0, "D", "Time from the stop signal to SIGKILL (10s)"},
              {"stop-signal", 0, "SIG", "The signal that asks a task to stop (TERM)"},
              {"gpus", 0, "N", "Wait for N GPUs of its own for each task"},
              {"memory", 0, "SIZE", "Limit each task's memory"},
              {"cpus", 0, "N", "Limit each task to N CPUs' worth of time"},
              {"max-processes", 0, "N", "Limit each task to N processes and threads"},
              {"tty", 't', "", "Give each task a terminal"}});
  return own;
}

TaskSpec task_spec(const Arguments& arguments) {
  TaskSpec task{.command = arguments.program};
  apply_task_options(arguments, task);
  return task;
}

std::vector<Option> with_group_options(const std::vector<Option>& own) {
  std::vector<Option> options = with_task_options(
      {{"replicas", 'n', "N", "Run N copies, with torchrun's variables"},
       {"name", 0, "NAME", "Name the group"},
       {"jobs", 'j', "N", "Run at most N tasks at once"},
       {"keep-going", 'k', "", "Let the other tasks run on when one fails"},
       {"timeout", 0, "D", "Fail the group when it has run this long"},
       {"stall", 0, "D", "The group has stalled when all are silent for this long"},
       {"on-stall", 0, "stop|warn", "What a stall leads to (stop)"},
       {"settle", 0, "D", "Time for the culprit to show after a victim fails (5s)"},
       {"max-restarts", 0, "N", "Start the group again when it fails, at most N times"},
       {"queue", 0, "NAME", "Wait for a slot in this queue"},
       {"priority", 0, "N", "Of the groups that wait, the highest goes first (0)"},
       {"after", 0, "GROUP", "Start when GROUP has succeeded; may be repeated"},
       {"log-dir", 0, "DIR", "Put a log for each task, and report.json, here"}});
  options.insert(options.end(), own.begin(), own.end());
  return options;
}

GroupSpec group_spec(const Arguments& arguments) {
  GroupSpec group{.tasks = {task_spec(arguments)}};
  set_if_given(group.tasks.front().replicas, count(arguments, "replicas"));
  apply_group_options(arguments, group);
  return group;
}

}  // namespace tether::cli

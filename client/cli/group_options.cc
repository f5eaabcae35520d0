#include "client/cli/group_options.h"

#include <cstdint>

#include "client/cli/terminal.h"
#include "common/text.h"

namespace tether::cli {
namespace {

std::map<std::string, std::string> variables(const Arguments& arguments) {
  std::map<std::string, std::string> env;
  for (const std::string& entry : arguments.all("env")) {
    const std::size_t equals = entry.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw UsageError("--env: " + common::in_quotes(entry) + " is not KEY=VALUE");
    }
    env[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  return env;
}

// 0 if the option is absent.
unsigned count(const Arguments& arguments, const std::string& option) {
  return static_cast<unsigned>(arguments.number(option, 1, UINT32_MAX).value_or(0));
}

}  // namespace

std::vector<Option> with_task_options(std::vector<Option> own) {
  own.insert(own.end(), {{"env", 'e', "KEY=VALUE", "Set a variable; may be repeated"},
                         {"cwd", 0, "DIR", "Run in this folder"},
                         {"task-timeout", 0, "D", "Fail a task that has run this long"},
                         {"grace", 0, "D", "Time from the stop signal to SIGKILL (10s)"},
                         {"stop-signal", 0, "SIG", "The signal that asks a task to stop (TERM)"},
                         {"tty", 't', "", "Give each task a terminal"}});
  return own;
}

TaskSpec task_spec(const Arguments& arguments) {
  TaskSpec task{.command = arguments.program,
                .env = variables(arguments),
                .cwd = arguments.text("cwd").value_or(""),
                .timeout = arguments.duration("task-timeout"),
                .grace = arguments.duration("grace"),
                .stop_signal = arguments.signal("stop-signal").value_or(0)};
  if (arguments.has("tty")) task.terminal = terminal_size().value_or(TerminalSize{});
  return task;
}

std::vector<Option> with_group_options(const std::vector<Option>& own) {
  std::vector<Option> options =
      with_task_options({{"replicas", 'n', "N", "Run N copies, with torchrun's variables"},
                         {"name", 0, "NAME", "Name the group"},
                         {"jobs", 'j', "N", "Run at most N tasks at once"},
                         {"keep-going", 'k', "", "Let the other tasks run on when one fails"},
                         {"timeout", 0, "D", "Fail the group when it has run this long"},
                         {"log-dir", 0, "DIR", "Put a log for each task, and report.json, here"}});
  options.insert(options.end(), own.begin(), own.end());
  return options;
}

GroupSpec group_spec(const Arguments& arguments) {
  TaskSpec task = task_spec(arguments);
  task.replicas = count(arguments, "replicas");
  return {.name = arguments.text("name").value_or(""),
          .tasks = {std::move(task)},
          .keep_going = arguments.has("keep-going"),
          .timeout = arguments.duration("timeout"),
          .max_parallel = count(arguments, "jobs"),
          .log_dir = arguments.text("log-dir").value_or("")};
}

}  // namespace tether::cli

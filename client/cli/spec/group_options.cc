#include "client/cli/spec/group_options.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>

#include "client/cli/output/console.h"
#include "client/cli/output/terminal.h"
#include "client/cli/spec/rendezvous.h"
#include "client/files/items.h"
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

files::Variables variables(const Arguments& arguments) {
  files::Variables env;
  for (const std::string& entry : arguments.all("env")) {
    const std::size_t equals = entry.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw UsageError("--env: " + common::in_quotes(entry) + " is not KEY=VALUE");
    }
    env[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  return env;
}

std::optional<std::vector<std::string>> items(const Arguments& arguments) {
  const std::optional<std::string> path = arguments.text("each");
  if (!path && arguments.has("null")) throw UsageError("-0 does nothing without --each");
  if (!path) return std::nullopt;
  if (arguments.has("replicas"))
    throw UsageError("-n and --each exclude each other; -j says how many items run at once");
  return files::read_items(
      *path, arguments.has("null") ? files::Separator::nul : files::Separator::newline);
}

// A daemon on another host gets only the variables and the folder that are named.
Surroundings inherited(const Arguments& arguments) {
  const char* variable = std::getenv("TETHER_ADDRESS");
  const std::string address =
      arguments.text("address").value_or(variable != nullptr ? variable : "");
  const bool is_remote =
      !address.empty() && !address.starts_with("unix:") && !arguments.has("private");
  return is_remote ? Surroundings{} : Surroundings::current();
}

files::Context read_context(const Arguments& arguments) {
  int readers = arguments.has("stdin");
  for (const char* option : {"file", "each", "env-file"}) {
    const std::vector<std::string> paths = arguments.all(option);
    readers += std::count(paths.begin(), paths.end(), "-");
  }
  if (readers > 1) throw UsageError("only one of -i, -f, --each and --env-file can read stdin");
  files::Context context{.surroundings = inherited(arguments), .variables = variables(arguments)};
  for (const std::string& path : arguments.all("env-file")) {
    context.env_files.push_back(files::Source::read(path));
  }
  context.items = items(arguments);
  return context;
}

// The group of a command line with no group file.
files::GroupFile plain_group(const Arguments& arguments, files::Context context) {
  files::GroupFile group;
  group.spec.surroundings = context.surroundings;
  if (!context.env_files.empty()) {
    group.spec.surroundings->environment =
        files::environment_of(context, {}, group.warnings).entries();
  }
  TaskSpec& task = group.spec.tasks.emplace_back(
      TaskSpec{.command = arguments.program, .env = context.variables});
  if (context.items) task.items = std::move(*context.items);
  if (context.items && task.items.empty()) group.spec.tasks.clear();
  return group;
}

// -n is for the only task, or else for those that have replicas.
void apply_replicas(const Arguments& arguments, std::vector<TaskSpec>& tasks) {
  const std::optional<unsigned> replicas = count(arguments, "replicas");
  bool is_used = false;
  for (TaskSpec& task : tasks) {
    if (!replicas || (task.replicas == 0 && (tasks.size() > 1 || !task.items.empty()))) continue;
    task.replicas = *replicas;
    is_used = true;
  }
  if (replicas && !is_used) {
    throw UsageError("-n: no task of the file has the key replicas, for it to replace");
  }
}

void apply_task_options(const Arguments& arguments, TaskSpec& task) {
  if (const std::optional<std::string> cwd = arguments.text("cwd")) {
    // A file's tasks start in its folder, but a flag's path starts in ours.
    task.cwd = arguments.has("file") ? std::filesystem::absolute(*cwd).string() : *cwd;
  }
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
  apply_rendezvous_options(arguments, group.rendezvous);
  if (arguments.has("keep-going")) group.keep_going = true;
  if (arguments.has("after")) group.after = arguments.all("after");
}

}  // namespace

std::vector<Option> with_task_options(std::vector<Option> own) {
  own.insert(own.end(),
             {{"env", 'e', "KEY=VALUE", "Set a variable; may be repeated"},
              {"env-file", 0, "FILE", "Read variables from a file; may be repeated"},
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
  GroupSpec group = resolve_group(arguments).spec;
  TaskSpec task = std::move(group.tasks.front());
  task.surroundings = std::move(group.surroundings);
  return task;
}

std::vector<Option> with_group_options(const std::vector<Option>& own) {
  std::vector<Option> options = with_task_options(
      {{"file", 'f', "FILE", "In place of CMD: a group file, *.toml or a Procfile"},
       {"replicas", 'n', "N", "Run N copies, with torchrun's variables"},
       {"each", 0, "FILE|-", "A task for each line, which replaces {} or ends CMD"},
       {"null", '0', "", "With --each: NUL bytes separate the items"},
       {"name", 0, "NAME", "Name the group"},
       {"jobs", 'j', "N", "Run at most N jobs at once (for --each: one a CPU)"},
       {"keep-going", 'k', "", "Let the other tasks run on when one fails"},
       {"timeout", 0, "D", "Fail the group when it has run this long"},
       {"stall", 0, "D", "The group has stalled when all are silent for this long"},
       {"on-stall", 0, "stop|warn", "What a stall leads to (stop)"},
       {"settle", 0, "D", "Time for the culprit to show after a victim fails (5s)"},
       {"max-restarts", 0, "N", "Start the group again when it fails, at most N times"},
       {"queue", 0, "NAME", "Wait for a slot in this queue"},
       {"priority", 0, "N", "Of the groups that wait, the highest goes first (0)"},
       {"after", 0, "GROUP", "Start when GROUP has succeeded; may be repeated"},
       {"log-dir", 0, "DIR", "Put a log for each task, and report.json, here"},
       {"rendezvous", 0, "URL", "Be one of several nodes, which meet at etcd://HOST:PORT/JOB"},
       {"nodes", 0, "N", "How many nodes there are (under srun: its count)"},
       {"node-rank", 0, "R", "This node's place, from 0 (the order of arrival)"},
       {"node-address", 0, "HOST", "Where the others reach this node (as etcd does)"},
       {"rendezvous-timeout", 0, "D", "Time for all nodes to arrive (10m)"},
       {"rendezvous-lease", 0, "D", "A node is lost after this long without a word (30s)"}});
  options.insert(options.end(), own.begin(), own.end());
  return options;
}

files::GroupFile resolve_group(const Arguments& arguments) {
  const std::optional<std::string> path = arguments.text("file");
  if (path && !arguments.program.empty()) {
    throw UsageError("-f stands in place of a command, so " +
                     common::in_quotes(arguments.program[0]) + " is one too many");
  }
  if (arguments.all("file").size() > 1) throw UsageError("a group has only one -f FILE");
  if (arguments.all("each").size() > 1) throw UsageError("a batch has only one --each FILE");
  files::GroupFile group = path ? files::read_group_file(*path, read_context(arguments))
                                : plain_group(arguments, read_context(arguments));
  GroupSpec& spec = group.spec;
  apply_group_options(arguments, spec);
  apply_replicas(arguments, spec.tasks);
  for (TaskSpec& task : spec.tasks) {
    apply_task_options(arguments, task);
    if (!task.items.empty() && spec.max_parallel == 0) {
      spec.max_parallel = std::max<std::size_t>(1, spec.surroundings->cpu_affinity.size());
    }
  }
  if (spec.tasks.empty()) group.warnings.emplace_back("there are no items, so nothing runs");
  for (const std::string& warning : group.warnings) {
    if (!arguments.has("quiet")) say(warning);
  }
  return group;
}

}  // namespace tether::cli

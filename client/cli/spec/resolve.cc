#include "client/cli/spec/resolve.h"

#include <algorithm>
#include <iterator>

#include "client/cli/batch/command_warnings.h"
#include "client/cli/output/console.h"
#include "client/cli/output/describe.h"
#include "client/cli/output/terminal.h"
#include "client/cli/spec/descriptors.h"
#include "client/cli/spec/rendezvous.h"
#include "client/files/dependencies.h"
#include "client/src/connection/surroundings.h"
#include "common/gpus/devices.h"
#include "common/paths.h"
#include "common/text.h"

namespace tether::cli {
namespace {

using files::Scope;
using files::SpecOption;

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

// Null without --each.
std::shared_ptr<files::ItemSource> item_source(const Arguments& arguments) {
  if (!arguments.has("each")) {
    if (arguments.has("null")) throw UsageError("-0 does nothing without --each");
    if (arguments.has("colsep")) throw UsageError("--colsep does nothing without --each");
    return nullptr;
  }
  if (arguments.has("replicas"))
    throw UsageError("-n and --each exclude each other; -j says how many items run at once");
  if (arguments.has("colsep") && arguments.program.empty() && !arguments.has("file")) {
    throw UsageError("--colsep needs a command, to which it gives {1}, {2} and so on");
  }
  return std::make_shared<files::ItemSource>(
      arguments.all("each"),
      arguments.has("null") ? files::Separator::nul : files::Separator::newline,
      arguments.text("colsep").value_or(""));
}

// An inherited folder is empty if ours has been removed, which matters only to what would use it.
void check_folders(const GroupSpec& group) {
  if (group.surroundings->cwd.empty() && detail::uses_inherited_folder(group)) {
    detail::throw_no_folder();
  }
  for (const TaskSpec& task : group.tasks) {
    if (task.surroundings && task.surroundings->cwd.empty() &&
        detail::uses_inherited_folder(task)) {
      detail::throw_no_folder();
    }
  }
}

files::Context read_context(const Arguments& arguments) {
  int readers = arguments.has("stdin");
  for (const char* option : {"file", "each", "env-file"}) {
    const std::vector<std::string> paths = arguments.all(option);
    readers += std::count(paths.begin(), paths.end(), "-");
  }
  if (readers > 1) throw UsageError("only one of -i, -f, --each and --env-file can read stdin");
  // A daemon on another host gets only the variables and the folder that are named.
  files::Context context{
      .surroundings = is_remote(arguments) ? Surroundings{} : detail::current_surroundings(),
      .variables = variables(arguments)};
  for (const std::string& path : arguments.all("env-file")) {
    context.env_files.push_back(files::Source::read(path));
  }
  return context;
}

// The group of a command line with no group file.
files::GroupFile plain_group(const Arguments& arguments, files::Context context) {
  files::GroupFile group;
  group.spec.surroundings = context.surroundings;
  if (!context.env_files.empty()) {
    group.spec.surroundings = files::surroundings_in(
        context.surroundings.cwd, context, files::environment_of(context, {}, group.warnings));
  }
  TaskSpec& task = group.spec.tasks.emplace_back(
      TaskSpec{.command = arguments.program, .env = context.variables});
  if (context.items) task.items = std::move(*context.items);
  task.columns = context.items_have_columns;
  if (context.items && task.items.empty()) group.spec.tasks.clear();
  return group;
}

// The group as its files, its command and its items give it, before the other flags.
files::GroupFile read_group(const Arguments& arguments,
                            const std::optional<files::Portion>& first) {
  files::Context context = read_context(arguments);
  const std::shared_ptr<files::ItemSource> source = item_source(arguments);
  if (source && first && source->is_stream() && !arguments.has("file")) {
    source->read(*first, context.items.emplace());
  } else if (source) {
    context.items = source->read_all();
  }
  context.items_have_columns = source && source->has_columns();
  if (arguments.has("file")) return files::read_group_files(arguments.all("file"), context);
  files::GroupFile group = plain_group(arguments, std::move(context));
  if (source && !source->has_ended()) group.more_items = source;
  return group;
}

unsigned replica_count(const Arguments& arguments) {
  const std::string word = *arguments.text("replicas");
  if (word != "gpu" && word != "cpu") return arguments.value("replicas")->count();
  if (is_remote(arguments)) {
    throw UsageError("-n " + word + " counts on this machine, and the daemon is on another");
  }
  return count_devices(word);
}

// -n is for the only task, or else for those that have replicas.
void apply_replicas(const Arguments& arguments, std::vector<TaskSpec>& tasks) {
  if (!arguments.has("replicas")) return;
  const unsigned replicas = replica_count(arguments);
  bool is_used = false;
  for (TaskSpec& task : tasks) {
    if (task.replicas == 0 && (tasks.size() > 1 || !task.items.empty())) continue;
    task.replicas = replicas;
    is_used = true;
  }
  if (!is_used) {
    throw UsageError("-n: no task of the file has the key replicas, for it to replace");
  }
}

void apply_only(const Arguments& arguments, std::vector<TaskSpec>& tasks) {
  if (!arguments.has("only")) return;
  if (!arguments.has("file")) throw UsageError("--only chooses among the tasks of -f FILE");
  std::vector<std::string> known;
  known.reserve(tasks.size());
  for (const TaskSpec& task : tasks) known.push_back(task.name);
  for (const std::string& name : arguments.all("only")) {
    if (std::ranges::count(known, name) > 0) continue;
    const std::string guess = common::did_you_mean(name, known);
    throw UsageError("--only: no task " + common::in_quotes(name) +
                     (guess.empty() ? "; the file has " + name_list(known, 8) : guess));
  }
  files::keep_tasks(tasks, arguments.all("only"));
}

void apply_flags(const Arguments& arguments, Scope scope, GroupSpec& group, TaskSpec& task) {
  for (const SpecOption& option : files::spec_options()) {
    if (option.scope != scope || !option.field.read_flag) continue;
    if (const auto value = arguments.value(option.flag.name)) {
      option.field.read_flag(*value, group, task);
    }
  }
}

void apply_task_flags(const Arguments& arguments, GroupSpec& group, TaskSpec& task) {
  apply_flags(arguments, Scope::any_task, group, task);
  // A file's tasks start in its folder, but a flag's path starts in ours.
  if (arguments.has("cwd") && arguments.has("file")) {
    std::optional<std::string> folder = common::absolute_path(task.cwd);
    if (!folder) detail::throw_no_folder();
    task.cwd = std::move(*folder);
  }
  if (task.terminal) task.terminal = terminal_size().value_or(TerminalSize{});
}

// Either flag replaces both keys of a file.
void choose_start(const Arguments& arguments, GroupSpec& group) {
  if (arguments.has("at") && !arguments.has("delay")) group.delay.reset();
  if (arguments.has("delay") && !arguments.has("at")) group.start_at.reset();
  if (group.start_at && group.delay) throw UsageError("give a group --at or --delay, not both");
}

void apply_group_flags(const Arguments& arguments, GroupSpec& group) {
  TaskSpec unused;
  apply_flags(arguments, Scope::group, group, unused);
  choose_start(arguments, group);
  const bool has_url = group.rendezvous && !group.rendezvous->url.empty();
  for (const SpecOption& option : files::spec_options()) {
    if (option.scope == Scope::rendezvous && arguments.has(option.flag.name) && !has_url) {
      throw UsageError(arguments.label(option.flag.name) + " needs --rendezvous");
    }
  }
  apply_flags(arguments, Scope::rendezvous, group, unused);
  if (group.rendezvous) complete_rendezvous(*group.rendezvous);
}

void check_percentages(const Arguments& arguments, const GroupSpec& group) {
  if (arguments.text("jobs").value_or("").ends_with('%') && is_remote(arguments)) {
    throw UsageError("-j N% counts the CPUs of this machine, and the daemon is on another");
  }
  const auto has_median = [](const TaskSpec& task) {
    return task.replicas > 0 || !task.items.empty();
  };
  if (arguments.text("task-timeout").value_or("").ends_with('%') && !group.tasks.empty() &&
      std::ranges::none_of(group.tasks, has_median)) {
    throw UsageError("--task-timeout N% is of the median of a batch's items, so it needs --each");
  }
}

}  // namespace

bool is_remote(const Arguments& arguments) {
  const char* variable = std::getenv("TETHER_ADDRESS");
  const std::string address =
      arguments.text("address").value_or(variable != nullptr ? variable : "");
  return !address.empty() && !address.starts_with("unix:") && !arguments.has("private");
}

unsigned count_devices(const std::string& kind) {
  if (kind == "cpu") return detail::current_surroundings().cpu_affinity.size();
  const std::size_t gpus = common::usable_gpus().size();
  if (gpus == 0) {
    throw UsageError(
        "a rank for each GPU is asked for, but there is none, or CUDA_VISIBLE_DEVICES hides all");
  }
  return gpus;
}

std::vector<Option> with_task_options(std::vector<Option> own) {
  for (const SpecOption& option : files::spec_options()) {
    if (option.scope == Scope::any_task && !option.flag.name.empty()) own.push_back(option.flag);
  }
  return own;
}

TaskSpec task_spec(const Arguments& arguments) {
  GroupSpec group = resolve_group(arguments).spec;
  TaskSpec task = std::move(group.tasks.front());
  task.surroundings = std::move(group.surroundings);
  return task;
}

std::vector<Option> with_group_options(const std::vector<Option>& own) {
  std::vector<Option> options{
      {"file", 'f', "FILE", "Read the tasks from a .toml file or a Procfile; may be repeated"},
      {"only", 0, "TASK", "Only this task of the file, and the tasks that it depends on"}};
  for (const SpecOption& option : files::spec_options()) {
    if (!option.flag.name.empty()) options.push_back(option.flag);
    if (option.key != "null") continue;
    options.push_back({"colsep", 0, "SEP", "With --each: split each line here, into {1}, {2}…"});
  }
  options.insert(options.end(), own.begin(), own.end());
  return options;
}

files::GroupFile resolve_group(const Arguments& arguments,
                               const std::optional<files::Portion>& first) {
  const std::optional<std::string> path = arguments.text("file");
  if (path && !arguments.program.empty()) {
    throw UsageError("-f stands in place of a command, so " +
                     common::in_quotes(arguments.program[0]) + " is one too many");
  }
  for (const char* option : {"file", "each"}) {
    if (std::ranges::count(arguments.all(option), "") > 0)
      throw UsageError(arguments.label(option) + " cannot be empty");
  }
  files::GroupFile group = read_group(arguments, first);
  GroupSpec& spec = group.spec;
  apply_group_flags(arguments, spec);
  apply_replicas(arguments, spec.tasks);
  apply_only(arguments, spec.tasks);
  for (TaskSpec& task : spec.tasks) {
    apply_task_flags(arguments, spec, task);
    if (!task.items.empty() && spec.max_parallel == 0) {
      spec.max_parallel = std::max<std::size_t>(1, spec.surroundings->cpu_affinity.size());
    }
    std::ranges::move(command_warnings(task), std::back_inserter(group.warnings));
  }
  check_percentages(arguments, spec);
  if (!is_remote(arguments)) check_folders(spec);
  if (spec.tasks.empty()) group.warnings.emplace_back("there are no items, so nothing runs");
  if (auto warning = descriptor_warning(spec)) group.warnings.push_back(std::move(*warning));
  for (const std::string& warning : group.warnings) {
    if (!arguments.has("quiet")) say(warning);
  }
  return group;
}

}  // namespace tether::cli

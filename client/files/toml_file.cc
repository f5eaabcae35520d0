#include "client/files/toml_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "client/files/dependencies.h"
#include "client/files/env_tables.h"
#include "client/files/items.h"
#include "client/files/options.h"
#include "common/batch/item_command.h"
#include "common/text.h"

namespace tether::files {
namespace {

using common::in_quotes;
using Keys = Value::Keys;

constexpr std::size_t kMostTasks = 1000;

class Reader {
 public:
  Reader(std::string folder, const Context& context)
      : folder_(std::move(folder)), context_(context) {}

  GroupFile read(const Value& root) && {
    Keys keys = top_keys(spec(), defaults_);
    keys["env_file"] = env_file_reader(env_files_);
    keys["cleanup"] = [&](const Value& list) {
      for (const Value* table : list.elements()) spec().cleanups.push_back(cleanup(*table));
    };
    keys["tasks"] = [](const Value&) {};  // They are read below, once all defaults are known.
    root.read(keys);
    if (const Value* retries = root.find("retries"); retries && root.find("restart")) {
      retries->fail("it is short for restart and a limit; write one or the other");
    }
    environment_ = environment_of(context_, env_files_, group_.warnings, spec().free_ports);
    group_env_ = root.find("env");
    find_unexpanded(group_env_, environment_, group_.hints);
    set_group_surroundings();

    const Value* tasks = root.find("tasks");
    if (tasks == nullptr || (!tasks->is_array() && tasks->entries().empty())) {
      root.fail("there is no task; add a [tasks.NAME] with a command");
    }
    if (tasks->is_array()) tasks->fail("write [tasks.NAME] for each task, not an array");
    if (tasks->entries().size() > kMostTasks) {
      tasks->fail("a file may have at most 1,000; for more, use replicas or each");
    }
    for (const Value& table : tasks->entries()) {
      spec().tasks.push_back(task(table, tasks->entries().size() == 1));
    }
    if (context_.items && !has_batch_) root.fail("no task has the key each, for --each to replace");
    check_order(*tasks);
    remove_empty_batches();
    return std::move(group_);
  }

 private:
  GroupSpec& spec() { return group_.spec; }

  // The contents of the file that `value` names. An error points to the line that names it.
  static std::string bytes_of(const Value& value, std::size_t limit) {
    const std::string whole = value.path();
    try {
      return read_bytes(whole, limit);
    } catch (const FileError& error) {
      value.fail(error.what());
    }
  }

  std::function<void(const Value&)> env_file_reader(std::vector<Source>& env_files) {
    return [&](const Value& value) {
      for (const Value* file : value.elements()) {
        env_files.emplace_back(file->shown_path(), bytes_of(*file, kLargestFile));
        group_.note_file(file->path(), env_files.back().digest(), true);
      }
    };
  }

  static Cleanup cleanup(const Value& table) {
    Cleanup made;
    table.read({{"name", [&](const Value& v) { made.name = v.string(); }},
                {"path", [&](const Value& v) { made.path = v.path(); }},
                {"shm", [&](const Value& v) { made.shm = v.string(); }},
                {"command", [&](const Value& v) { made.command = v.command(); }},
                {"timeout", [&](const Value& v) { made.timeout = v.positive_duration(); }}});
    if (!made.path.empty() + !made.shm.empty() + !made.command.empty() != 1) {
      table.fail("each needs exactly one of path, shm and command");
    }
    if (made.timeout && made.command.empty()) table.fail("only a command has a timeout");
    return made;
  }

  // Clean-up commands have no `env` of their own, and see the group's through its surroundings.
  void set_group_surroundings() {
    Environment environment = environment_;
    TaskSpec all{.env = defaults_.env};
    expand_env_tables({group_env_}, context_.variables, environment_, all);
    for (const Variables& variables : {all.env, context_.variables}) {
      for (const auto& [name, value] : variables) environment.set(name, value);
    }
    spec().surroundings = surroundings_in(folder_, context_, std::move(environment));
    std::ranges::copy(all.templates, std::back_inserter(spec().surroundings->templates));
  }

  TaskSpec task(const Value& table, bool is_alone) {
    TaskSpec made = defaults_;
    table.check_name(table.key());
    made.name = table.key();
    std::vector<Source> env_files;
    Keys keys = task_keys(spec(), made);
    keys["env_file"] = env_file_reader(env_files);
    keys["null"] = [](const Value& value) { value.boolean(); };
    if (table.find("restart") != nullptr) made.max_restarts.reset();
    table.read(keys);
    // What comes after a setup could never start if that ran again after each success.
    if (made.kind == TaskKind::setup && made.restart == Restart::always && !table.find("restart")) {
      made.restart = Restart::on_failure;
    }
    for (const auto& [name, value] : context_.variables) made.env[name] = value;

    Environment environment = environment_;
    if (!env_files.empty()) {
      env_files.insert(env_files.begin(), env_files_.begin(), env_files_.end());
      environment = environment_of(context_, env_files, group_.warnings, spec().free_ports);
      made.surroundings = surroundings_in(folder_, context_, environment);
    }
    group_.from_env_files[made.name] = environment.given();
    expand_env_tables({group_env_, table.find("env")}, context_.variables, environment, made);
    find_unexpanded(table.find("env"), environment, group_.hints);

    if (table.find("each") != nullptr || (context_.items && is_alone)) {
      read_batch(table, made);
    } else if (made.command.empty()) {
      table.fail("it has no command");
    }
    check_combinations(table, made);
    check_port(table.find("ready"), made.ready.port, made, environment);
    if (made.live) check_port(table.find("live"), made.live->port, made, environment);
    return made;
  }

  static void pass_item_to_script(const Value& script, TaskSpec& task) {
    const auto places = common::placeholders_in(script.string(), task.columns);
    for (const common::Placeholder& place : places) {
      if (!place.is_text()) continue;
      script.fail("the shell would take the item in " +
                  script.string().substr(place.at, place.size) +
                  R"( for code; write "$1", or an array)");
    }
    task.command.emplace_back("sh");
    if (!places.empty()) task.command.emplace_back("{}");  // Else it is added by itself.
  }

  void read_batch(const Value& table, TaskSpec& task) {
    has_batch_ = true;
    if (task.replicas > 0) table.fail("replicas and each exclude each other");
    if (!task.watch.empty()) table.fail("watch and each exclude each other");
    task.columns = context_.items && context_.items_have_columns;
    if (const Value* script = table.find("command"); script != nullptr && script->is_string()) {
      pass_item_to_script(*script, task);
    }
    const Value* each = table.find("each");
    const Value* null = table.find("null");
    if (context_.items) {
      task.items = *context_.items;
    } else if (each->is_array()) {
      for (const Value* item : each->elements()) {
        const std::string& text = item->is_string() ? item->string() : item->word();
        if (text.size() > kLongestItem) item->fail(too_long("an item", text.size(), kLongestItem));
        task.items.push_back(text);
      }
    } else if (each->is_string()) {
      task.items = parse_items(each->shown_path(), bytes_of(*each, kLargestItemFile),
                               null && null->boolean() ? Separator::nul : Separator::newline);
    } else {
      each->expected("an array of items, or the name of a file with one a line");
    }
    if (task.items.empty()) empty_batches_.insert(task.name);
  }

  void check_combinations(const Value& table, const TaskSpec& task) const {
    const Value* most = table.find("max_restarts");
    if (const Value* retries = table.find("retries"); retries && (most || table.find("restart"))) {
      retries->fail("it is short for restart and max_restarts; write one or the other");
    }
    if (most != nullptr && table.find("restart") == nullptr && task.restart == Restart::never) {
      most->fail(R"(it does nothing alone; add restart = "on-failure")");
    }
    if (const Value* null = table.find("null"); null && table.find("each") == nullptr) {
      null->fail("it does nothing without each");
    }
    for (const TaskSpec& other : group_.spec.tasks) {
      if (task.open_stdin && other.open_stdin) {
        table.find("stdin")->fail(in_quotes(other.name) + " has stdin already; only one task can");
      }
    }
  }

  // `name` is the port in the table `tests`.
  void check_port(const Value* tests, const std::string& name, const TaskSpec& task,
                  const Environment& environment) const {
    std::vector<std::string> known = group_.spec.free_ports;
    if (task.replicas > 0) known.emplace_back("MASTER_PORT");
    for (const auto& [variable, value] : task.env) known.push_back(variable);
    if (name.empty() || is_number(name) || environment.find(name) != nullptr ||
        std::count(known.begin(), known.end(), name) > 0) {
      return;
    }
    for (const auto& [variable, value] : environment.given()) known.push_back(variable);
    const std::string guess = common::did_you_mean(name, known);
    tests->find("port")->fail(
        "no variable " + in_quotes(name) +
        (guess.empty() ? "; write a number, or a name from free_ports or env" : guess));
  }

  void check_order(const Value& tables) const {
    const std::vector<TaskSpec>& tasks = group_.spec.tasks;
    std::vector<std::string> known;
    for (const Value& table : tables.entries()) known.push_back(table.key());
    for (const Value& table : tables.entries()) {
      const Value* after = table.find("after");
      for (const Value* name : after ? after->elements() : std::vector<const Value*>{}) {
        if (tables.find(name->word()) != nullptr) continue;
        name->fail("no task " + in_quotes(name->word()) +
                   common::did_you_mean(name->word(), known));
      }
    }
    const std::vector<std::string> cycle = find_cycle(tasks);
    if (cycle.empty()) return;
    tables.find(cycle[0])->find("after")->fail(
        fmt::format("a cycle, in which each waits for the next: {}; remove one of these links",
                    fmt::join(cycle, " -> ")));
  }

  void remove_empty_batches() {
    std::vector<TaskSpec>& tasks = spec().tasks;
    const auto has_job = [&] {
      return std::any_of(tasks.begin(), tasks.end(),
                         [](const TaskSpec& task) { return task.kind == TaskKind::job; });
    };
    const bool had_job = has_job();
    remove_tasks(tasks, empty_batches_);
    // With no job to end them, the services would run for ever.
    if (had_job && !has_job()) tasks.clear();
  }

  const std::string folder_;
  const Context& context_;
  GroupFile group_;
  TaskSpec defaults_;
  std::vector<Source> env_files_;
  Environment environment_;
  const Value* group_env_ = nullptr;
  bool has_batch_ = false;
  std::set<std::string> empty_batches_;
};

}  // namespace

GroupFile read_toml(const Source& file, const std::string& folder, const Context& context) {
  return Reader{folder, context}.read(Value::parse(file, folder));
}

GroupFile read_toml_layers(const std::vector<TomlLayer>& layers, const Context& context) {
  Value root = Value::parse(layers[0].file, layers[0].folder);
  for (std::size_t i = 1; i < layers.size(); ++i) {
    root.override_with(Value::parse(layers[i].file, layers[i].folder));
  }
  return Reader{layers[0].folder, context}.read(root);
}

}  // namespace tether::files

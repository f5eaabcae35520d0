#include "client/files/toml_file.h"

#include <re2/re2.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "client/files/dependencies.h"
#include "client/files/items.h"
#include "client/files/value.h"
#include "common/shell.h"
#include "common/text.h"

namespace tether::files {
namespace {

using common::in_quotes;
using Keys = Value::Keys;

constexpr std::size_t kMostTasks = 1000;
constexpr std::size_t kMostFreePorts = 256;

bool is_number(const std::string& text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string::npos;
}

const std::string& checked_name(const Value& place, const std::string& name) {
  if (name.empty() || name.size() > kLongestName || name.find('/') != std::string::npos ||
      common::printable(name) != name) {
    place.fail(in_quotes(name) + R"( is no name: 1 to 128 bytes, without "/" or control codes)");
  }
  return name;
}

const std::string& checked_variable(const Value& place, const std::string& name) {
  if (name.empty() || name.find_first_of(std::string_view{"=\0", 2}) != std::string::npos) {
    place.fail(in_quotes(name) + " cannot name a variable");
  }
  return name;
}

void read_variables(const Value& table, Variables& variables) {
  for (const Value& entry : table.entries()) {
    variables[checked_variable(entry, entry.key())] = entry.word();
  }
}

// Without repeats.
std::vector<std::string> names(const Value& value) {
  std::vector<std::string> list;
  std::set<std::string> seen;
  for (const Value* element : value.elements()) {
    const std::string& name = element->is_integer() ? element->word() : element->string();
    if (seen.insert(name).second) list.push_back(name);
  }
  return list;
}

std::vector<std::string> command(const Value& value) {
  if (value.is_string()) {
    if (value.string().find_first_not_of(" \t\n") == std::string::npos) value.fail("it is blank");
    return common::shell_command(value.string());
  }
  if (!value.is_array()) value.expected("a string for the shell, or an array of arguments");
  std::vector<std::string> argv;
  for (const Value* element : value.elements()) argv.push_back(element->word());
  if (argv.empty() || argv[0].empty()) value.fail("it must begin with a program");
  return argv;
}

std::string port(const Value& value) {
  if (!value.is_string()) return std::to_string(value.integer(1, 65535));
  const std::string& text = value.string();
  if (is_number(text) && (text.size() > 5 || std::stoi(text) < 1 || std::stoi(text) > 65535)) {
    value.expected("a port from 1 to 65535");
  }
  return text;
}

std::string http_path(const Value& value) {
  const std::string& path = value.string();
  if (!path.starts_with('/') ||
      std::any_of(path.begin(), path.end(), [](unsigned char c) { return c <= ' ' || c == 127; })) {
    value.expected(R"(a path without spaces, such as "/health")");
  }
  return path;
}

std::string pattern(const Value& value) {
  if (const RE2 compiled{value.string(), RE2::Quiet}; !compiled.ok()) {
    value.fail(in_quotes(value.string()) + " is not an RE2 pattern: " + compiled.error());
  }
  return value.string();
}

Readiness readiness(const Value& table) {
  Readiness ready;
  table.read({{"notify", [&](const Value& v) { ready.notify = v.boolean(); }},
              {"port", [&](const Value& v) { ready.port = port(v); }},
              {"http", [&](const Value& v) { ready.http = http_path(v); }},
              {"log", [&](const Value& v) { ready.log = pattern(v); }},
              {"command", [&](const Value& v) { ready.command = command(v); }}});
  if (!ready.http.empty() && ready.port.empty()) table.fail("http needs a port beside it");
  return ready;
}

void set_retries(TaskSpec& task, unsigned retries) {
  task.restart = retries > 0 ? Restart::on_failure : Restart::never;
  task.max_restarts = retries > 0 ? std::optional{retries} : std::nullopt;
}

class Reader {
 public:
  Reader(const Source& file, std::string folder, const Context& context)
      : file_(file), folder_(std::move(folder)), context_(context) {}

  GroupFile read() && {
    const Value root = Value::parse(file_);
    Keys keys = group_keys();
    keys.merge(shared_keys(defaults_, env_files_));
    root.read(keys);
    environment_ = environment_of(context_, env_files_, group_.warnings);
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
  Rendezvous& rendezvous() {
    return spec().rendezvous ? *spec().rendezvous : spec().rendezvous.emplace();
  }

  std::string path(const Value& value) const {
    if (value.string().starts_with("~/")) value.fail("~ is not expanded; write the whole path");
    return std::filesystem::path{folder_} / value.string();
  }

  // Has an error in finding or reading a file point to the line that names it.
  std::string bytes_of(const Value& value, std::size_t limit) const {
    const std::string whole = path(value);
    try {
      return read_bytes(whole, limit);
    } catch (const FileError& error) {
      value.fail(error.what());
    }
  }

  // As the user would name it, from where the group file was named.
  std::string shown_path(const Value& value) const {
    return std::filesystem::path{file_.path()}.parent_path() / value.string();
  }

  Keys group_keys() {
    GroupSpec& group = spec();
    return {
        {"name",
         [&](const Value& v) {
           group.name = checked_name(v, v.string());
           if (is_number(group.name)) v.fail("all digits would be taken for an id; add a letter");
         }},
        {"on_failure",
         [&](const Value& v) {
           group.keep_going = v.choice<bool>({{"stop", false}, {"continue", true}});
         }},
        {"on_stall",
         [&](const Value& v) {
           group.on_stall = v.choice<OnStall>({{"stop", OnStall::stop}, {"warn", OnStall::warn}});
         }},
        {"timeout", [&](const Value& v) { group.timeout = v.positive_duration(); }},
        {"task_timeout", [&](const Value& v) { defaults_.timeout = v.positive_duration(); }},
        {"stall", [&](const Value& v) { group.stall = v.positive_duration(); }},
        {"settle", [&](const Value& v) { group.settle = v.duration(); }},
        {"jobs", [&](const Value& v) { group.max_parallel = v.count(); }},
        {"max_restarts", [&](const Value& v) { group.max_restarts = v.count(0); }},
        {"queue", [&](const Value& v) { group.queue = checked_name(v, v.string()); }},
        {"priority", [&](const Value& v) { group.priority = v.integer(INT32_MIN, INT32_MAX); }},
        {"after", [&](const Value& v) { group.after = names(v); }},
        {"log_dir", [&](const Value& v) { group.log_dir = path(v); }},
        {"rendezvous", [&](const Value& v) { rendezvous().url = v.string(); }},
        {"nodes", [&](const Value& v) { rendezvous().nodes = v.count(); }},
        {"node_rank", [&](const Value& v) { rendezvous().node_rank = v.count(0); }},
        {"node_address", [&](const Value& v) { rendezvous().address = v.string(); }},
        {"rendezvous_timeout",
         [&](const Value& v) { rendezvous().timeout = v.positive_duration(); }},
        {"rendezvous_lease", [&](const Value& v) { rendezvous().lease = v.positive_duration(); }},
        {"free_ports",
         [&](const Value& v) {
           for (const Value* element : v.elements()) checked_variable(*element, element->string());
           group.free_ports = names(v);
           if (group.free_ports.size() > kMostFreePorts) v.fail("there may be at most 256");
         }},
        {"cleanup",
         [&](const Value& v) {
           for (const Value* table : v.elements()) group.cleanups.push_back(cleanup(*table));
         }},
        {"tasks", [](const Value&) {}}};
  }

  // Those that a task may have, and that at the top of the file are for all tasks.
  Keys shared_keys(TaskSpec& task, std::vector<Source>& env_files) const {
    return {{"env", [&](const Value& v) { read_variables(v, task.env); }},
            {"env_file",
             [&](const Value& v) {
               for (const Value* file : v.elements()) {
                 env_files.emplace_back(shown_path(*file), bytes_of(*file, kLargestFile));
               }
             }},
            {"cwd", [&](const Value& v) { task.cwd = path(v); }},
            {"grace", [&](const Value& v) { task.grace = v.duration(); }},
            {"stop_signal", [&](const Value& v) { task.stop_signal = v.signal(); }},
            {"stop_scope",
             [&](const Value& v) {
               task.stop_scope =
                   v.choice<StopScope>({{"all", StopScope::all}, {"main", StopScope::main}});
             }},
            {"ready_timeout", [&](const Value& v) { task.ready_timeout = v.positive_duration(); }},
            {"heartbeat", [&](const Value& v) { task.heartbeat = v.positive_duration(); }},
            {"retries", [&](const Value& v) { set_retries(task, v.count(0)); }},
            {"restart_delay", [&](const Value& v) { task.restart_delay = v.duration(); }},
            {"healthy_after", [&](const Value& v) { task.healthy_after = v.positive_duration(); }},
            {"gpus", [&](const Value& v) { task.gpus = v.count(0); }},
            {"memory", [&](const Value& v) { task.memory = v.size(); }},
            {"cpus", [&](const Value& v) { task.cpus = v.positive_number(); }},
            {"max_processes", [&](const Value& v) { task.max_processes = v.count(); }},
            {"tty", [&](const Value& v) {
               task.terminal = v.boolean() ? std::optional{TerminalSize{}} : std::nullopt;
             }}};
  }

  static Keys task_keys(TaskSpec& task) {
    return {{"command", [&](const Value& v) { task.command = command(v); }},
            {"kind",
             [&](const Value& v) {
               task.kind = v.choice<TaskKind>({{"job", TaskKind::job},
                                               {"service", TaskKind::service},
                                               {"setup", TaskKind::setup}});
             }},
            {"restart",
             [&](const Value& v) {
               task.restart = v.choice<Restart>({{"never", Restart::never},
                                                 {"on-failure", Restart::on_failure},
                                                 {"always", Restart::always}});
             }},
            {"max_restarts", [&](const Value& v) { task.max_restarts = v.count(0); }},
            {"replicas", [&](const Value& v) { task.replicas = v.count(); }},
            {"after", [&](const Value& v) { task.after = names(v); }},
            {"ready", [&](const Value& v) { task.ready = readiness(v); }},
            {"timeout", [&](const Value& v) { task.timeout = v.positive_duration(); }},
            {"stdin", [&](const Value& v) { task.open_stdin = v.boolean(); }},
            {"null", [](const Value& v) { v.boolean(); }},
            {"each", [](const Value&) {}}};
  }

  Cleanup cleanup(const Value& table) const {
    Cleanup made;
    table.read({{"name", [&](const Value& v) { made.name = v.string(); }},
                {"path", [&](const Value& v) { made.path = path(v); }},
                {"shm", [&](const Value& v) { made.shm = v.string(); }},
                {"command", [&](const Value& v) { made.command = command(v); }},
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
    for (const Variables& variables : {defaults_.env, context_.variables}) {
      for (const auto& [name, value] : variables) environment.set(name, value);
    }
    spec().surroundings = surroundings_in(folder_, context_, std::move(environment));
  }

  TaskSpec task(const Value& table, bool is_alone) {
    TaskSpec made = defaults_;
    made.name = checked_name(table, table.key());
    std::vector<Source> env_files;
    Keys keys = task_keys(made);
    keys.merge(shared_keys(made, env_files));
    if (table.find("restart") != nullptr) made.max_restarts.reset();
    table.read(keys);
    for (const auto& [name, value] : context_.variables) made.env[name] = value;

    Environment environment = environment_;
    if (!env_files.empty()) {
      env_files.insert(env_files.begin(), env_files_.begin(), env_files_.end());
      environment = environment_of(context_, env_files, group_.warnings);
      made.surroundings = surroundings_in(folder_, context_, environment);
    }
    group_.from_env_files[made.name] = environment.given();

    if (table.find("each") != nullptr || (context_.items && is_alone)) {
      read_batch(table, made);
    } else if (made.command.empty()) {
      table.fail("it has no command");
    }
    check_combinations(table, made);
    check_port(table, made, environment);
    return made;
  }

  void read_batch(const Value& table, TaskSpec& task) {
    has_batch_ = true;
    if (task.replicas > 0) table.fail("replicas and each exclude each other");
    if (const Value* script = table.find("command"); script != nullptr && script->is_string()) {
      if (script->string().find("{}") != std::string::npos) {
        script->fail(R"(the shell would take the item in {} for code; write "$1", or an array)");
      }
      task.command.emplace_back("sh");
    }
    const Value* each = table.find("each");
    const Value* null = table.find("null");
    if (context_.items) {
      task.items = *context_.items;
    } else if (each->is_array()) {
      for (const Value* item : each->elements()) {
        task.items.push_back(item->is_string() ? item->string() : item->word());
      }
    } else if (each->is_string()) {
      task.items = parse_items(shown_path(*each), bytes_of(*each, kLargestItemFile),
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

  void check_port(const Value& table, const TaskSpec& task, const Environment& environment) const {
    const std::string& name = task.ready.port;
    std::vector<std::string> known = group_.spec.free_ports;
    if (task.replicas > 0) known.emplace_back("MASTER_PORT");
    for (const auto& [variable, value] : task.env) known.push_back(variable);
    if (name.empty() || is_number(name) || environment.find(name) != nullptr ||
        std::count(known.begin(), known.end(), name) > 0) {
      return;
    }
    for (const auto& [variable, value] : environment.given()) known.push_back(variable);
    const std::string guess = common::did_you_mean(name, known);
    table.find("ready")->find("port")->fail(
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
    std::string spelled;
    for (const std::string& name : cycle) spelled += (spelled.empty() ? "" : " -> ") + name;
    tables.find(cycle[0])->find("after")->fail(
        "a cycle, in which each waits for the next: " + spelled + "; remove one of these links");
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

  const Source& file_;
  const std::string folder_;
  const Context& context_;
  GroupFile group_;
  TaskSpec defaults_;
  std::vector<Source> env_files_;
  Environment environment_;
  bool has_batch_ = false;
  std::set<std::string> empty_batches_;
};

}  // namespace

GroupFile read_toml(const Source& file, const std::string& folder, const Context& context) {
  return Reader{file, folder, context}.read();
}

}  // namespace tether::files

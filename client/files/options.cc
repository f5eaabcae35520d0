#include "client/files/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sched.h>

#include <array>
#include <cctype>
#include <cmath>

#include "client/files/option_types.h"
#include "client/files/readiness.h"
#include "client/files/start_time.h"
#include "common/parse_number.h"

namespace tether::files {
namespace types {
namespace {

constexpr std::size_t kMostFreePorts = 256;

Choice<Restart> restart_choice() {
  return {
      {"never", Restart::never}, {"on-failure", Restart::on_failure}, {"always", Restart::always}};
}

// For what `check` shows in a heading.
Field not_shown(Field made) {
  made.show = nullptr;
  return made;
}

struct GroupName : Name {
  static std::string read(const FlagValue& value) { return value.name(); }
  static std::string read(const Value& value) {
    if (is_number(value.name())) value.fail("all digits would be taken for an id; add a letter");
    return value.name();
  }
};

struct PortVariables : Names {
  static std::vector<std::string> read(const Value& value) {
    for (const Value* element : value.elements()) element->check_variable(element->string());
    std::vector<std::string> names = value.names();
    if (names.size() > kMostFreePorts) value.fail("there may be at most 256");
    return names;
  }
};

struct Patterns : Names {
  static std::vector<std::string> read(const FlagValue& value) { return value.names(); }
  static std::vector<std::string> read(const Value& value) {
    for (const Value* element : value.elements()) {
      if (!element->is_string()) element->expected(R"(a pattern, such as "src/**/*.py")");
      if (element->string().starts_with("~/"))
        element->fail("~ is not expanded; write the whole path");
    }
    return value.names();
  }
};

struct StartTime {
  static Time read(const auto& value) {
    const Time now = std::chrono::system_clock::now();
    const std::optional<Time> time = parse_start_time(value.string(), now);
    if (!time) {
      value.fail(
          "is not a time; write 02:00, 5:30pm, \"tomorrow 02:00\", \"friday 18:00\" or "
          "2026-12-31T23:00, or for a duration use delay");
    }
    // The present minute counts as now.
    if (*time < now - std::chrono::minutes{1}) value.fail("has passed: it is " + show(now));
    if (*time > now + common::kLongestDuration) value.fail("is more than ten years ahead");
    return *time;
  }
  static std::string show(Time time) { return local_time(time); }
};

struct ExitCodes {
  static std::vector<unsigned> read(const Value& value) {
    std::vector<unsigned> codes;
    for (const Value* element : value.elements()) codes.push_back(code(*element));
    return codes;
  }
  static std::vector<unsigned> read(const FlagValue& value) {
    std::vector<unsigned> codes;
    for (const FlagValue& element : value.elements()) codes.push_back(code(element));
    return codes;
  }
  static std::string show(const std::vector<unsigned>& codes) {
    return fmt::to_string(fmt::join(codes, " "));
  }
  static unsigned code(const auto& value) { return static_cast<unsigned>(value.integer(1, 255)); }
};

// Nothing unless the value ends in "%". It must be above `floor`, and at most `most`.
template <typename Given>
std::optional<double> percentage(const Given& value, double floor, double most) {
  constexpr bool kIsKey = std::is_same_v<Given, Value>;
  if constexpr (kIsKey) {
    if (!value.is_string()) return std::nullopt;
  }
  const std::string_view text = value.string();
  if (!text.ends_with('%')) return std::nullopt;
  const double number = parse_number<double>(text.substr(0, text.size() - 1)).value_or(floor);
  if (number > floor && number <= most) return number;
  value.fail(fmt::format("{}is not a percentage above {}% and up to {}%", kIsKey ? "it " : "",
                         floor, most));
}

struct JobCount : Printed {
  static unsigned read(const auto& value) {
    const std::optional<double> percent = percentage(value, 0, 100'000);
    if (!percent) return value.count();
    std::array<cpu_set_t, 8> allowed{};  // Room for 8,192 CPUs.
    ::sched_getaffinity(0, sizeof allowed, allowed.data());
    const int cpus = std::max(1, CPU_COUNT_S(sizeof allowed, allowed.data()));
    return static_cast<unsigned>(std::ceil(cpus * *percent / 100));
  }
};

// A duration sets `timeout`, and a percentage `timeout_percent`.
Field task_timeout() {
  const Field fixed = field(&TaskSpec::timeout, TimeLimit{});
  const auto read = [](const auto& value, GroupSpec&, TaskSpec& task) {
    const std::optional<double> percent = percentage(value, 100, 1'000'000);
    task.timeout_percent = percent.value_or(0);
    task.timeout = percent ? std::nullopt : std::optional{TimeLimit::read(value)};
  };
  return {read, read, [=](const std::string& key, const GroupSpec& group, const TaskSpec& task) {
            if (task.timeout_percent == 0) return fixed.show(key, group, task);
            return std::vector<Shown>{{key, fmt::format("{}%", task.timeout_percent)}};
          }};
}

// The key is a choice of two words, and the flag takes no value.
Field on_failure() {
  Field made = field(&GroupSpec::keep_going, Choice<bool>{{"stop", false}, {"continue", true}});
  made.read_flag = field(&GroupSpec::keep_going, Switch{}).read_flag;
  return made;
}

// A duration sets `stall`, and a word sets `when_stuck`.
Field stall() {
  const Field limit = field(&GroupSpec::stall, TimeLimit{});
  const Field word = field(&GroupSpec::when_stuck,
                           Choice<WhenStuck>{{"auto", WhenStuck::stop}, {"off", WhenStuck::off}});
  const auto pick = [=](bool is_word, GroupSpec& group) {
    group.stall.reset();
    group.when_stuck = WhenStuck::warn;
    return is_word ? word : limit;
  };
  const auto is_word = [](const std::string& text) { return std::isalpha(text[0]) != 0; };
  return {[=](const Value& value, GroupSpec& group, TaskSpec& task) {
            pick(value.is_string() && is_word(value.string()), group).read_key(value, group, task);
          },
          [=](const FlagValue& value, GroupSpec& group, TaskSpec& task) {
            pick(is_word(value.string()), group).read_flag(value, group, task);
          },
          [=](const std::string& key, const GroupSpec& group, const TaskSpec& task) {
            return (group.stall ? limit : word).show(key, group, task);
          }};
}

// It is short for `restart` and `max_restarts`, which show it.
Field retries() {
  const auto read = [](const auto& value, GroupSpec&, TaskSpec& task) {
    const unsigned count = value.count(0);
    task.restart = count > 0 ? Restart::on_failure : Restart::never;
    task.max_restarts = count > 0 ? std::optional{count} : std::nullopt;
  };
  return {read, read};
}

// Reads N or MIN:MAX. False if `text` is neither.
bool read_node_count(std::string_view text, Rendezvous& rendezvous) {
  const std::size_t colon = text.find(':');
  const auto fewest = common::parse_number<unsigned>(text.substr(0, colon));
  const auto most = colon == std::string_view::npos
                        ? fewest
                        : common::parse_number<unsigned>(text.substr(colon + 1));
  if (!fewest || !most || *fewest == 0 || *fewest > *most) return false;
  rendezvous.nodes = *most;
  rendezvous.min_nodes = *fewest < *most ? *fewest : 0;
  return true;
}

Field node_count() {
  static constexpr const char* kForm = "a number from 1, or MIN:MAX with the smaller number first";
  return {
      [](const Value& value, GroupSpec& group, TaskSpec& task) {
        const std::string text = value.is_string() ? value.string() : fmt::to_string(value.count());
        if (!read_node_count(text, owner<Rendezvous>(group, task))) value.expected(kForm);
      },
      [](const FlagValue& value, GroupSpec& group, TaskSpec& task) {
        if (!read_node_count(value.string(), owner<Rendezvous>(group, task)))
          value.fail(fmt::format("is not {}", kForm));
      },
      [](const std::string& key, const GroupSpec& group, const TaskSpec&) -> std::vector<Shown> {
        if (!group.rendezvous) return {};
        const unsigned fewest = group.rendezvous->min_nodes;
        return {{key, (fewest > 0 ? fmt::format("{}:", fewest) : "") +
                          fmt::to_string(group.rendezvous->nodes)}};
      }};
}

Field terminal() {
  const auto read = [](const auto& value, GroupSpec&, TaskSpec& task) {
    task.terminal = value.boolean() ? std::optional{TerminalSize{}} : std::nullopt;
  };
  return {read, read, [](const std::string& key, const GroupSpec&, const TaskSpec& task) {
            return task.terminal ? std::vector<Shown>{{key, "true"}} : std::vector<Shown>{};
          }};
}

Field items() {
  return {.show = [](const std::string& key, const GroupSpec&,
                     const TaskSpec& task) -> std::vector<Shown> {
    const std::size_t count = task.items.size();
    if (count == 0) return {};
    return {{key, fmt::format("{} {}", count, count == 1 ? "item" : "items")}};
  }};
}

Field readiness() {
  return {.read_key = [](const Value& table, GroupSpec&,
                         TaskSpec& task) { task.ready = read_readiness(table); },
          .show =
              [](const std::string&, const GroupSpec&, const TaskSpec& task) {
                std::vector<Shown> lines{{"ready.notify", task.ready.notify ? "true" : ""},
                                         {"ready.port", task.ready.port},
                                         {"ready.http", task.ready.http},
                                         {"ready.log", task.ready.log},
                                         {"ready.command", Argv::show(task.ready.command)}};
                std::erase_if(lines, [](const Shown& line) { return line.text.empty(); });
                return lines;
              }};
}

Field liveness() {
  return {.read_key = [](const Value& table, GroupSpec&,
                         TaskSpec& task) { task.live = read_liveness(table); },
          .show =
              [](const std::string&, const GroupSpec&, const TaskSpec& task) {
                const Liveness live = task.live.value_or(Liveness{});
                std::vector<Shown> lines{
                    {"live.port", live.port},
                    {"live.http", live.http},
                    {"live.command", Argv::show(live.command)},
                    {"live.every", live.every ? Delay::show(*live.every) : ""},
                    {"live.failures", live.failures > 0 ? Count::show(live.failures) : ""}};
                std::erase_if(lines, [](const Shown& line) { return line.text.empty(); });
                return lines;
              }};
}

Field variables() {
  return {.read_key =
              [](const Value& table, GroupSpec&, TaskSpec& task) {
                for (const Value& entry : table.entries()) {
                  // env_tables.cc reads those that are to be expanded.
                  if (!entry.is_table()) task.env[entry.key()] = entry.variable();
                }
              },
          .show =
              [](const std::string& key, const GroupSpec&, const TaskSpec& task) {
                std::vector<Shown> lines;
                lines.reserve(task.env.size());
                for (const auto& [name, value] : task.env) {
                  lines.push_back({key, fmt::format("{}={}", name, Argv::show({value}))});
                }
                return lines;
              }};
}

std::vector<SpecOption> make_table() {
  using enum Scope;
  // clang-format off
  return {
      {task, "command", field(&TaskSpec::command, Argv{})},
      {task, "kind", not_shown(field(&TaskSpec::kind, Choice<TaskKind>{
          {"job", TaskKind::job}, {"service", TaskKind::service}, {"setup", TaskKind::setup}}))},
      {task, "replicas", field(&TaskSpec::replicas, PositiveCount{}),
       {"replicas", 'n', "N", "Run N copies (or `gpu`, `cpu`: one for each) with torchrun's variables"}},
      {task, "each", items(),
       {"each", 0, "FILE|-", "Run CMD for each line, as {}; given twice, for every combination"}},
      {task, "null", {},
       {"null", '0', "", "With --each: NUL bytes separate the items"}},
      {task, "after", field(&TaskSpec::after, Names{})},

      {group, "name", not_shown(field(&GroupSpec::name, GroupName{})),
       {"name", 0, "NAME", "Name the group"}},
      {.scope = group, .key = "jobs", .field = field(&GroupSpec::max_parallel, JobCount{}),
       .flag = {"jobs", 'j', "N", "Run at most N tasks at once, or N% of the CPUs (--each: one a CPU)"},
       .shown_after = "on_failure"},
      {group, "min_free_memory", field(&GroupSpec::min_free_memory, Size{}),
       {"min-free-memory", 0, "SIZE", "Start a task only while this much memory is free"}},
      {group, "on_failure", on_failure(),
       {"keep-going", 'k', "", "Let the other tasks run on when one fails"}},
      {group, "timeout", field(&GroupSpec::timeout, TimeLimit{}),
       {"timeout", 0, "D", "Fail the group when it has run this long"}},
      {group, "stall", stall(),
       {"stall", 0, "D|auto|off", "Stop the group after D without output, or (auto) when no rank moves"}},
      {group, "stall_floor", field(&GroupSpec::stall_floor, TimeLimit{}),
       {"stall-floor", 0, "D", "With --stall auto: wait at least this long (5m)"}},
      {group, "stall_match", field(&GroupSpec::stall_match, Text{}),
       {"stall-match", 0, "REGEX", "With --stall D: only a line that matches ends a silence"}},
      {group, "on_stall", field(&GroupSpec::on_stall, Choice<OnStall>{
          {"stop", OnStall::stop}, {"warn", OnStall::warn}}),
       {"on-stall", 0, "stop|warn", "What a stall leads to (stop)"}},
      {group, "settle", field(&GroupSpec::settle, Delay{}),
       {"settle", 0, "D", "When a task fails because of a peer, wait this long for that one (5s)"}},
      {group, "max_restarts", field(&GroupSpec::max_restarts, Count{}),
       {"max-restarts", 0, "N", "Start the group again when it fails, at most N times"}},
      {group, "max_same_failures", field(&GroupSpec::max_same_failures, PositiveCount{}),
       {"max-same-failures", 0, "N", "Stop restarting once the same error has come N times in a row"}},
      {group, "queue", field(&GroupSpec::queue, Name{}),
       {"queue", 0, "NAME", "Wait for a slot in this queue"}},
      {group, "priority", field(&GroupSpec::priority, Integer{}),
       {"priority", 0, "N", "Of the groups that wait, the highest goes first (0)"}},
      {group, "after", field(&GroupSpec::after, Names{}),
       {"after", 0, "GROUP", "Start when GROUP has succeeded; may be repeated"}},
      {group, "at", field(&GroupSpec::start_at, StartTime{}),
       {"at", 0, "TIME", "Start no sooner than 02:00, \"tomorrow 9am\" or 2026-12-31T23:00"}},
      {group, "delay", field(&GroupSpec::delay, Delay{}),
       {"delay", 0, "D", "Start no sooner than this long from now"}},
      {group, "free_ports", field(&GroupSpec::free_ports, PortVariables{})},
      {group, "log_dir", field(&GroupSpec::log_dir, Path{}),
       {"log-dir", 0, "DIR", "Put a log for each task, and report.json, here"}},

      {group, "rendezvous", field(&Rendezvous::url, Text{}),
       {"rendezvous", 0, "URL", "Be one of several nodes, which meet at HOST:PORT, auto or etcd://…"}},
      {rendezvous, "nodes", node_count(),
       {"nodes", 0, "N|MIN:MAX", "How many nodes there are (under srun: its count)"}},
      {rendezvous, "node_rank", field(&Rendezvous::node_rank, Count{}),
       {"node-rank", 0, "R", "This node's place, from 0 (the order of arrival)"}},
      {rendezvous, "node_address", field(&Rendezvous::address, Text{}),
       {"node-address", 0, "HOST", "The address at which the other nodes reach this one"}},
      {rendezvous, "rendezvous_timeout", field(&Rendezvous::timeout, TimeLimit{}),
       {"rendezvous-timeout", 0, "D", "Time for all nodes to arrive (10m)"}},
      {rendezvous, "rendezvous_lease", field(&Rendezvous::lease, TimeLimit{}),
       {"rendezvous-lease", 0, "D", "A node counts as lost after this long without contact (30s)"}},

      {.scope = any_task, .key = "env", .field = variables(),
       .flag = {"env", 'e', "KEY=VALUE", "Set a variable; may be repeated"},
       .shown_after = "stdin"},
      {any_task, "env_file", {},
       {"env-file", 0, "FILE", "Read variables from a file; may be repeated"}},
      {any_task, "cwd", field(&TaskSpec::cwd, Path{}),
       {"cwd", 0, "DIR", "Run in this folder"}},
      {task, "ready", readiness()},
      {task, "live", liveness()},
      {any_task, "watch", field(&TaskSpec::watch, Patterns{}),
       {"watch", 0, "PATTERN", "Restart a task when such a file changes; may be repeated"}},
      {.scope = any_task, .key = "timeout", .field = task_timeout(),
       .flag = {"task-timeout", 0, "D", "Fail a task after this long; 300% means 3 times the median"},
       .top_key = "task_timeout"},
      {any_task, "heartbeat", field(&TaskSpec::heartbeat, TimeLimit{}),
       {"heartbeat", 0, "D", "A task has stalled if it sends no heartbeat for this long"}},
      {.scope = any_task, .key = "ready_timeout",
       .field = field(&TaskSpec::ready_timeout, TimeLimit{}),
       .flag = {"ready-timeout", 0, "D", "Time for a task to be ready, or to send its first heartbeat (60s)"},
       .shown_after = "ready"},
      {any_task, "retries", retries(),
       {"retries", 0, "N", "Start a task again when it fails, at most N times"}},
      {any_task, "again_on", field(&TaskSpec::again_on, ExitCodes{}),
       {"again-on", 0, "CODE", "This exit code means \"run me again\"; may be repeated"}},
      {any_task, "restart", field(&TaskSpec::restart, restart_choice())},
      {task, "max_restarts", field(&TaskSpec::max_restarts, Count{})},
      {any_task, "restart_delay", field(&TaskSpec::restart_delay, Delay{})},
      {any_task, "healthy_after", field(&TaskSpec::healthy_after, TimeLimit{})},
      {.scope = any_task, .key = "grace", .field = field(&TaskSpec::grace, Delay{}),
       .flag = {"grace", 0, "D", "Time from the stop signal to SIGKILL (10s)"},
       .shown_after = "stop_scope"},
      {any_task, "stop_signal", field(&TaskSpec::stop_signal, Signal{}),
       {"stop-signal", 0, "SIG", "The signal that asks a task to stop (TERM)"}},
      {any_task, "stop_scope", field(&TaskSpec::stop_scope, Choice<StopScope>{
          {"auto", StopScope::automatic}, {"all", StopScope::all}, {"main", StopScope::main}}),
       {"stop-scope", 0, "auto|all|main", "Which processes get that signal (auto: data loaders get it last)"}},
      {any_task, "gpus", field(&TaskSpec::gpus, Count{}),
       {"gpus", 0, "N", "Give each task N GPUs to itself, and wait until they are free"}},
      {any_task, "numa_binding", field(&TaskSpec::numa_binding, Choice<std::string>{
          {"node", "node"}, {"socket", "socket"}, {"exclusive", "exclusive"},
          {"core-complex", "core-complex"}}),
       {"numa-binding", 0, "MODE", "Keep each rank near its GPU: node, socket, exclusive, core-complex"}},
      {any_task, "memory", field(&TaskSpec::memory, Size{}),
       {"memory", 0, "SIZE", "Limit each task's memory"}},
      {any_task, "cpus", field(&TaskSpec::cpus, PositiveNumber{}),
       {"cpus", 0, "N", "Limit each task to N CPUs' worth of time"}},
      {any_task, "max_processes", field(&TaskSpec::max_processes, PositiveCount{}),
       {"max-processes", 0, "N", "Limit each task to N processes and threads"}},
      {any_task, "tty", terminal(),
       {"tty", 't', "", "Give each task a terminal"}},
      {task, "stdin", field(&TaskSpec::open_stdin, Switch{})},
  };
  // clang-format on
}

}  // namespace
}  // namespace types

namespace {

std::function<void(const Value&)> key_reader(const Field& field, GroupSpec& group, TaskSpec& task) {
  return [&](const Value& value) {
    if (field.read_key) field.read_key(value, group, task);
  };
}

}  // namespace

const std::vector<SpecOption>& spec_options() {
  static const std::vector<SpecOption> table = types::make_table();
  return table;
}

Value::Keys top_keys(GroupSpec& group, TaskSpec& defaults) {
  Value::Keys keys;
  for (const SpecOption& option : spec_options()) {
    if (option.scope == Scope::task) continue;
    keys[option.top_key.empty() ? option.key : option.top_key] =
        key_reader(option.field, group, defaults);
  }
  return keys;
}

Value::Keys task_keys(GroupSpec& group, TaskSpec& task) {
  Value::Keys keys;
  for (const SpecOption& option : spec_options()) {
    if (option.is_for_tasks()) keys[option.key] = key_reader(option.field, group, task);
  }
  return keys;
}

unsigned job_count(const FlagValue& value) { return types::JobCount::read(value); }

std::string name_of(Restart restart) { return types::restart_choice().show(restart); }

}  // namespace tether::files

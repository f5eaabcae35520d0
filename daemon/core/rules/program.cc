#include "daemon/core/rules/program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "common/batch/item_command.h"
#include "common/gpus/visible_gpus.h"
#include "daemon/core/rules/deadlines.h"
#include "daemon/core/rules/items.h"
#include "daemon/core/rules/templates.h"

namespace tether::core {
namespace {

// For all tasks together. Under a launcher, the tracebacks of many victims follow the culprit's.
constexpr std::uint64_t kFailureTail = 1 << 20;

// Inherited variables that speak of the submitter's own supervisor, not of the task's.
constexpr std::array<std::string_view, 4> kNeverInherited{"NOTIFY_SOCKET", "WATCHDOG_USEC",
                                                          "WATCHDOG_PID", "TETHER_KEEPER"};

// KEY=VALUE entries, in the order in which their keys first came.
class Environment {
 public:
  explicit Environment(std::vector<std::string>& entries) : entries_(entries) {
    std::erase_if(entries_, [](const std::string& entry) {
      return std::count(kNeverInherited.begin(), kNeverInherited.end(), key_of(entry)) > 0;
    });
    // A program reads the first of two entries with one key, so that is the one to replace.
    for (std::size_t i = 0; i < entries_.size(); ++i) places_.emplace(key_of(entries_[i]), i);
  }

  void put(std::string entry) {
    const auto [place, is_new] = places_.emplace(key_of(entry), entries_.size());
    if (is_new) entries_.emplace_back();
    entries_[place->second] = std::move(entry);
  }
  void set(const std::string& key, const std::string& value) { put(key + "=" + value); }
  void set(const std::string& key, std::uint64_t value) { set(key, std::to_string(value)); }
  void set_default(const std::string& key, const std::string& value) {
    if (!has(key)) set(key, value);
  }
  const std::vector<std::string>& entries() const { return entries_; }
  bool has(const std::string& key) const { return places_.contains(key); }
  std::string get(const std::string& key) const {
    if (!has(key)) return "";
    const std::string& entry = entries_[places_.at(key)];
    return entry.substr(std::min(entry.size(), key.size() + 1));
  }

 private:
  static std::string_view key_of(std::string_view entry) {
    return entry.substr(0, entry.find('='));
  }

  std::vector<std::string>& entries_;
  std::map<std::string, std::size_t, std::less<>> places_;
};

// Tasks past so many are left out of a taking of stacks, and are not sampled.
constexpr std::size_t kMostStackTargets = 5000;

std::string text_of(ProcessId process) {
  return fmt::format("{}.{}", process.pid, process.start_ticks);
}

// Sets each of these KEY=TEMPLATE entries to its expansion.
void put_expanded(Environment& env, const std::vector<std::string>& entries) {
  for (std::string& entry :
       expand_templates(entries, [&](const std::string& name) { return env.get(name); })) {
    env.put(std::move(entry));
  }
}

// Expands the templates of `surroundings`, but for those that `env` has got from elsewhere.
void expand_inherited(Environment& env, const Surroundings& surroundings) {
  std::vector<std::string> entries =
      entries_named(surroundings.environment, surroundings.templates);
  std::erase_if(entries, [&](const std::string& entry) {
    const std::size_t equals = entry.find('=');
    return env.get(entry.substr(0, equals)) != entry.substr(equals + 1);
  });
  put_expanded(env, entries);
}

// The task's own `env`, which wins over all else.
void add_own_variables(Environment& env, const TaskSpec& spec) {
  const std::vector<std::string> templates = entries_named(spec.env, spec.templates);
  const std::set<std::string_view> is_template{templates.begin(), templates.end()};
  for (const std::string& entry : spec.env) {
    if (!is_template.contains(entry)) env.put(entry);
  }
  put_expanded(env, templates);
}

void enter_folder(const std::string& folder, std::string& cwd, Environment& env) {
  cwd = folder.starts_with('/') ? folder : cwd + (cwd.ends_with('/') ? "" : "/") + folder;
  if (env.has("PWD")) env.set("PWD", cwd);
}

void add_group_variables(Environment& env, const Settings& settings, const Group& group) {
  env.set("TETHER_ADDRESS", settings.address);
  env.set("TETHER_GROUP", number(group.id()));
  env.set("TETHER_TMPDIR", scratch_folder(settings, group));
  const std::vector<std::string>& names = group.spec.free_ports;
  for (std::size_t i = 0; i < std::min(names.size(), group.run.ports.size()); ++i) {
    if (group.run.ports[i] != 0) env.set(names[i], group.run.ports[i]);
  }
  expand_inherited(env, group.spec.surroundings);
}

void add_gpu_variables(Environment& env, const Group& group, TaskIndex task) {
  const TaskSpec& spec = group.spec_of(task);
  const std::vector<std::string> devices =
      spec.replicas > 0 ? group.gpus_of(spec, 0, spec.replicas) : group.gpus_of(task);
  for (std::string& entry : common::gpu_variables(env.entries(), devices))
    env.put(std::move(entry));
}

void add_replica_variables(Environment& env, const Settings& settings, const Group& group,
                           TaskIndex task) {
  const std::size_t spec_index = group.spec_index(task);
  const TaskSpec& spec = group.task_specs[spec_index];
  for (const char* key : {"RANK", "LOCAL_RANK", "ROLE_RANK"}) {
    env.set(key, group.replica_of(task));
  }
  for (const char* key : {"WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"}) {
    env.set(key, spec.replicas);
  }
  env.set("GROUP_RANK", "0");
  env.set("GROUP_WORLD_SIZE", "1");
  env.set("ROLE_NAME", spec.name);
  env.set("MASTER_ADDR", "127.0.0.1");
  env.set("MASTER_PORT", group.run.ports.at(group.port_of.at(spec_index)));
  env.set("TORCHELASTIC_RUN_ID", number(group.id()));
  env.set("TORCHELASTIC_RESTART_COUNT", group.run.attempt.number - 1);
  env.set("TORCHELASTIC_MAX_RESTARTS", group.spec.max_restarts);
  env.set("TORCHELASTIC_ERROR_FILE",
          fmt::format("{}/{}.{}.error.json", scratch_folder(settings, group), group.task_name(task),
                      group.attempt(task).number));
  env.set("TORCHELASTIC_USE_AGENT_STORE", "False");
  env.set_default("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
  // PyTorch before 2.2 reads this name, and before 2.0 knows only these two values.
  env.set_default("NCCL_ASYNC_ERROR_HANDLING",
                  env.get("TORCH_NCCL_ASYNC_ERROR_HANDLING") == "0" ? "0" : "1");
  // PyTorch's flight recorder, which only its latest versions switch on by themselves.
  env.set_default("TORCH_FR_BUFFER_SIZE", "2000");
  env.set_default("TORCH_NCCL_DUMP_ON_TIMEOUT", "1");
  if (spec.replicas > 1) env.set_default("OMP_NUM_THREADS", "1");
}

void add_node_variables(Environment& env, const Group& group, TaskIndex task) {
  const Roster& roster = *group.roster();
  for (const char* key : {"RANK", "ROLE_RANK"}) env.set(key, group.first_rank() + task);
  for (const char* key : {"WORLD_SIZE", "ROLE_WORLD_SIZE"}) env.set(key, roster.world_size);
  env.set("GROUP_RANK", roster.node_rank);
  env.set("GROUP_WORLD_SIZE", roster.nodes.size());
  env.set("MASTER_ADDR", roster.master_address);
  env.set("MASTER_PORT", group.run.attempt.nodes->master_port);
  env.set("TORCHELASTIC_RUN_ID", group.spec.rendezvous->job);
}

}  // namespace

Program own_program(const Settings& settings, const Group& group, std::vector<std::string> argv) {
  argv[0].insert(0, settings.program_folder + "/");
  Program program{.argv = std::move(argv), .account = group.spec.account};
  program.surroundings.environment = group.spec.surroundings.environment;
  const Environment without_supervisor{program.surroundings.environment};
  return program;
}

std::string scratch_folder(const Settings& settings, const Group& group) {
  const Account& account = group.spec.account;
  if (account.is_daemons_own())
    return fmt::format("{}/{}", settings.scratch_root, number(group.id()));
  return fmt::format("{}/u{}/{}", settings.scratch_root, account.id, number(group.id()));
}

Program task_program(const Settings& settings, const Group& group, TaskIndex task) {
  const std::size_t spec_index = group.spec_index(task);
  const TaskSpec& spec = group.task_specs[spec_index];
  const std::string name = group.task_name(task);
  Program program{.argv = spec.is_batch() ? item_argv(settings, group, task) : spec.command,
                  .surroundings = spec.surroundings ? *spec.surroundings : group.spec.surroundings,
                  .stdin_pipe = spec.is_service() ||
                                (spec.open_stdin && group.replica_of(task) == spec.stdin_replica),
                  .terminal = spec.terminal,
                  .stop_signal = spec.stop_signal,
                  .grace = spec.grace,
                  .hold_output = group.spec.hold_output && !group.spec.keep_output,
                  .join_streams = group.spec.join_streams,
                  // Other users are held to the size that the daemon's own has set.
                  .has_large_log = group.spec.keep_output && group.spec.account.is_daemons_own(),
                  .scratch_folder = scratch_folder(settings, group),
                  .notify_socket = spec.ready.notify || spec.heartbeat || group.spec.stall,
                  .quota = spec.quota,
                  .account = group.spec.account,
                  .is_item = spec.is_batch(),
                  .has_peers = group.is_linked(),
                  .failure_tail = kFailureTail / group.tasks.size(),
                  .life_pattern = group.spec.stall_match,
                  .kill_at = group.run.attempt.nodes->kill_at};
  if (!group.spec.log_dir.empty()) program.plain_log = group.spec.log_dir + "/" + name + ".log";

  if (!spec.numa_binding.empty()) {
    program.argv.insert(program.argv.begin(),
                        {settings.program_folder + "/tether-bind", spec.numa_binding,
                         std::to_string(std::max(spec.gpus, 1U))});
  }
  Environment env{program.surroundings.environment};
  if (!spec.cwd.empty()) enter_folder(spec.cwd, program.surroundings.cwd, env);
  add_group_variables(env, settings, group);
  if (spec.surroundings) expand_inherited(env, *spec.surroundings);
  env.set("TETHER_TASK", name);
  env.set("TETHER_ATTEMPT", group.attempt(task).number);
  if (spec.is_batch()) env.set("TETHER_ITEM", std::string{common::item_text(group.item_of(task))});
  if (spec.heartbeat) {
    env.set("WATCHDOG_USEC",
            std::max<std::int64_t>(*spec.heartbeat / std::chrono::microseconds{1}, 1));
  }
  if (spec.gpus > 0) add_gpu_variables(env, group, task);
  env.set_default("PYTHONUNBUFFERED", "1");
  env.set_default("PYTHONFAULTHANDLER", "1");
  if (spec.replicas > 0) add_replica_variables(env, settings, group, task);
  if (group.roster()) add_node_variables(env, group, task);
  add_own_variables(env, spec);
  if (spec.replicas > 0) program.error_file = env.get("TORCHELASTIC_ERROR_FILE");
  return program;
}

Surroundings common_surroundings(const Settings& settings, const Group& group,
                                 const std::vector<const TaskSpec*>& specs) {
  Surroundings surroundings = specs.size() == 1 && specs[0]->surroundings ? *specs[0]->surroundings
                                                                          : group.spec.surroundings;
  Environment env{surroundings.environment};
  add_group_variables(env, settings, group);
  if (specs.size() == 1 && specs[0]->surroundings) expand_inherited(env, *specs[0]->surroundings);
  surroundings.templates.clear();
  if (specs.empty()) return surroundings;
  const auto all_have = [&](auto test) { return std::ranges::all_of(specs, test); };
  if (const std::string& own = specs[0]->cwd;
      !own.empty() && all_have([&](const TaskSpec* spec) { return spec->cwd == own; })) {
    enter_folder(own, surroundings.cwd, env);
  }
  TaskSpec shared{.templates = specs[0]->templates};
  for (const std::string& entry : specs[0]->env) {
    if (all_have([&](const TaskSpec* spec) { return std::ranges::count(spec->env, entry) > 0; }))
      shared.env.push_back(entry);
  }
  add_own_variables(env, shared);
  return surroundings;
}

Program cleanup_program(const Settings& settings, const Group& group, const Resource& resource) {
  if (resource.kind == ResourceKind::command) {
    Program program{.argv = resource.command,
                    .surroundings = resource.surroundings.value_or(group.spec.surroundings),
                    .scratch_folder = scratch_folder(settings, group),
                    .account = group.spec.account};
    Environment env{program.surroundings.environment};
    add_group_variables(env, settings, group);
    return program;
  }
  const char* action = resource.is_scratch                  ? "remove-scratch"
                       : resource.kind == ResourceKind::shm ? "unlink-shm"
                                                            : "remove";
  Program program = own_program(settings, group, {"tether-chore", action, resource.path});
  if (resource.is_scratch) program.shortcut_rmdir = resource.path;
  return program;
}

Program probe_program(const Settings& settings, const Group& group, TaskIndex task) {
  const TaskAttempt& current = group.attempt(task);
  const TaskSpec& spec = group.spec_of(task);
  const bool tests_life = current.readiness.is_ready && spec.live;
  const Readiness ready = tests_life ? Readiness{.port = spec.live->port,
                                                 .http = spec.live->http,
                                                 .command = spec.live->command}
                                     : spec.ready;
  Program program{
      .argv = {settings.program_folder + "/tether-probe", "--task",
               fmt::format("{}/{}", number(group.id()), group.task_name(task)), "--attempt",
               std::to_string(current.number), "--keeper", text_of(current.keeper)},
      .surroundings = task_program(settings, group, task).surroundings,
      .account = group.spec.account};
  // Only a command needs the task's folder, which may be gone by now.
  if (ready.command.empty()) program.surroundings.cwd = "/";
  const Environment env{program.surroundings.environment};
  std::vector<std::string>& argv = program.argv;
  if (!ready.port.empty()) {
    argv.insert(argv.end(), {"--port", env.has(ready.port) ? env.get(ready.port) : ready.port});
  }
  if (!ready.http.empty()) argv.insert(argv.end(), {"--http", ready.http});
  if (!ready.log.empty()) argv.insert(argv.end(), {"--log", ready.log});
  if (tests_life) {
    program.is_lasting = true;
    argv.insert(argv.end(), {"--every", std::to_string(spec.live->every.count()), "--failures",
                             std::to_string(spec.live->failures)});
    // With no test of readiness, nothing has shown yet that the task has got through its start.
    if (!spec.ready.notify && !spec.ready.needs_probe() && !current.liveness.has_failed &&
        current.began) {
      const Time until = *current.began + group.run.clock.paused_for + spec.ready_timeout;
      argv.insert(argv.end(),
                  {"--starting-until", std::to_string(until.time_since_epoch().count())});
    }
  }
  if (!ready.command.empty()) argv.emplace_back("--");
  argv.insert(argv.end(), ready.command.begin(), ready.command.end());
  return program;
}

std::vector<std::string> stack_targets(const Group& group,
                                       const std::vector<StackRequest>& requests) {
  std::set<TaskIndex> tasks;
  bool with_outsiders = false;
  for (const StackRequest& request : requests) {
    for (const TaskIndex task : group.active_among(request.tasks.value_or(group.select("")))) {
      tasks.insert(task);
    }
    with_outsiders = !request.tasks;
    if (with_outsiders) break;
  }
  std::vector<std::string> arguments;
  const auto add = [&](const char* option, const std::string& name, ProcessId process) {
    if (process.pid == 0 || arguments.size() >= 3 * kMostStackTargets) return;
    arguments.insert(arguments.end(), {option, name, text_of(process)});
  };
  for (const TaskIndex task : tasks) {
    if (!group.attempt(task).gone)
      add("--below", group.task_name(task), group.attempt(task).keeper);
  }
  for (const auto& [id, member] : group.members->all) {
    if (with_outsiders && !member.task) add("--process", member.name, member.process);
  }
  return arguments;
}

Program stacks_program(const Settings& settings, const Group& group) {
  std::vector<std::string> argv = stack_targets(group, group.watch->served_requests);
  argv.insert(argv.begin(),
              {"tether-stacks", "--within", std::to_string(kStackTakingTime.count())});
  if (group.spec.rendezvous) argv.insert(argv.begin() + 1, "--summaries");
  return own_program(settings, group, std::move(argv));
}

Program profile_program(const Settings& settings, const Group& group, Duration duration,
                        std::vector<std::string> subjects) {
  subjects.insert(subjects.begin(), {"tether-profile", "--for",
                                     std::to_string(duration / std::chrono::milliseconds{1})});
  return own_program(settings, group, std::move(subjects));
}

// It is not inside the group's scratch folder, which is removed while the etcd is still needed.
static std::string etcd_folder(const Settings& settings, const Group& group) {
  return scratch_folder(settings, group) + ".etcd";
}

Program etcd_program(const Settings& settings, const Group& group) {
  const Rendezvous& rendezvous = *group.spec.rendezvous;
  const std::string& endpoint = rendezvous.endpoints[0];
  const std::string folder = etcd_folder(settings, group);
  Program program = own_program(settings, group,
                                {"tether-etcd", folder, endpoint.substr(endpoint.rfind(':') + 1)});
  if (!rendezvous.hosts_etcd) program.argv.push_back(rendezvous.etcd_host());
  program.scratch_folder = folder;
  Environment{program.surroundings.environment}.set("TETHER_JOB_KEY", rendezvous.job_key);
  return program;
}

Program etcd_removal_program(const Settings& settings, const Group& group) {
  return own_program(settings, group,
                     {"tether-chore", "remove-scratch", etcd_folder(settings, group)});
}

Sampling sampling_of(const Group& group, TaskIndex task) {
  const TaskSpec& spec = group.spec_of(task);
  if (group.spec.when_stuck == WhenStuck::off) return Sampling::never;
  if (spec.replicas > 0) return Sampling::always;
  // To wait all day is a service's job.
  if (group.spec.when_stuck == WhenStuck::stop && !spec.is_service()) return Sampling::always;
  return spec.is_batch() ? Sampling::never : Sampling::if_ranks;
}

Program sampler_program(const Settings& settings, const Group& group) {
  std::vector<std::string> argv{"tether-sampler", std::to_string(least_wait(group.spec).count()),
                                std::to_string(group.run.sampling->longest_wait.count()),
                                group.spec.when_stuck == WhenStuck::stop ? "stops" : "warns"};
  for (const TaskIndex task : group.active) {
    const Sampling sampling = sampling_of(group, task);
    const TaskAttempt& attempt = group.attempt(task);
    if (sampling == Sampling::never || !attempt.pid || argv.size() > 3 * kMostStackTargets)
      continue;
    argv.insert(argv.end(), {sampling == Sampling::always ? "--below" : "--ranks-below",
                             group.task_name(task), text_of(attempt.keeper)});
  }
  Program program = own_program(settings, group, std::move(argv));
  program.is_lasting = true;
  return program;
}

Program report_program(const Settings& settings, const Group& group) {
  return own_program(settings, group,
                     {"tether", "--address", settings.address, "write-report",
                      std::to_string(number(group.id())), group.spec.log_dir});
}

}  // namespace tether::core

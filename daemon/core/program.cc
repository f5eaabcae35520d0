#include "daemon/core/program.h"

#include <algorithm>
#include <array>
#include <string_view>

namespace tether::core {
namespace {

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
  bool has(const std::string& key) const { return places_.contains(key); }

 private:
  static std::string_view key_of(std::string_view entry) {
    return entry.substr(0, entry.find('='));
  }

  std::vector<std::string>& entries_;
  std::map<std::string, std::size_t, std::less<>> places_;
};

void add_replica_variables(Environment& env, const Settings& settings, const Group& group,
                           TaskIndex task) {
  const std::size_t spec_index = group.spec_index(task);
  const TaskSpec& spec = group.task_specs[spec_index];
  for (const char* key : {"RANK", "LOCAL_RANK", "ROLE_RANK"}) {
    env.set(key, task - group.first_tasks[spec_index]);
  }
  for (const char* key : {"WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"}) {
    env.set(key, spec.replicas);
  }
  env.set("GROUP_RANK", "0");
  env.set("GROUP_WORLD_SIZE", "1");
  env.set("ROLE_NAME", spec.name);
  env.set("MASTER_ADDR", "127.0.0.1");
  env.set("MASTER_PORT", std::to_string(group.run.ports.at(group.port_of.at(spec_index))));
  env.set("TORCHELASTIC_RUN_ID", number(group.id()));
  env.set("TORCHELASTIC_RESTART_COUNT", group.run.attempt - 1);
  env.set("TORCHELASTIC_MAX_RESTARTS", "0");
  env.set("TORCHELASTIC_ERROR_FILE", scratch_folder(settings, group.id()) + "/" +
                                         group.task_name(task) + "." +
                                         std::to_string(group.tasks[task].attempt) + ".error.json");
  env.set("TORCHELASTIC_USE_AGENT_STORE", "False");
  env.set_default("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
  if (spec.replicas > 1) env.set_default("OMP_NUM_THREADS", "1");
}

// One of tether's own programs, which needs nothing from the user's surroundings.
Program own_program(const Settings& settings, const Group& group, std::vector<std::string> argv) {
  argv[0].insert(0, settings.program_folder + "/");
  Program program{.argv = std::move(argv)};
  program.surroundings.environment = group.spec.surroundings.environment;
  const Environment without_supervisor{program.surroundings.environment};
  return program;
}

}  // namespace

std::string scratch_folder(const Settings& settings, GroupId group) {
  return settings.scratch_root + "/" + std::to_string(number(group));
}

Program task_program(const Settings& settings, const Group& group, TaskIndex task) {
  const std::size_t spec_index = group.spec_index(task);
  const TaskSpec& spec = group.task_specs[spec_index];
  const std::string name = group.task_name(task);
  Program program{.argv = spec.command,
                  .surroundings = spec.surroundings ? *spec.surroundings : group.spec.surroundings,
                  .stdin_pipe = spec.open_stdin && task == group.first_tasks[spec_index],
                  .terminal = spec.terminal,
                  .stop_signal = spec.stop_signal,
                  .grace = spec.grace,
                  .hold_output = group.spec.hold_output,
                  .scratch_folder = scratch_folder(settings, group.id())};
  if (!group.spec.log_dir.empty()) program.plain_log = group.spec.log_dir + "/" + name + ".log";

  Environment env{program.surroundings.environment};
  if (std::string& cwd = program.surroundings.cwd; !spec.cwd.empty()) {
    cwd = spec.cwd.starts_with('/') ? spec.cwd : cwd + (cwd.ends_with('/') ? "" : "/") + spec.cwd;
    if (env.has("PWD")) env.set("PWD", cwd);
  }
  env.set("TETHER_ADDRESS", settings.address);
  env.set("TETHER_GROUP", number(group.id()));
  env.set("TETHER_TASK", name);
  env.set("TETHER_ATTEMPT", group.tasks[task].attempt);
  env.set("TETHER_TMPDIR", program.scratch_folder);
  env.set_default("PYTHONUNBUFFERED", "1");
  env.set_default("PYTHONFAULTHANDLER", "1");
  if (spec.replicas > 0) add_replica_variables(env, settings, group, task);
  for (const std::string& entry : spec.env) env.put(entry);
  return program;
}

Program cleanup_program(const Settings& settings, const Group& group, const Resource& resource) {
  Program program = own_program(settings, group, {"tether-chore", "remove", resource.path});
  if (resource.is_scratch) program.shortcut_rmdir = resource.path;
  return program;
}

Program report_program(const Settings& settings, const Group& group) {
  return own_program(settings, group,
                     {"tether", "--address", settings.address, "write-report",
                      std::to_string(number(group.id())), group.spec.log_dir});
}

}  // namespace tether::core

#include "daemon/core/rules/validate.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/signals.h"
#include "common/text.h"
#include "common/units.h"
#include "daemon/core/rules/items.h"
#include "daemon/core/rules/watching.h"

namespace tether::core {
namespace {

using common::in_quotes;

constexpr std::size_t kLongestPath = 4095;
constexpr std::size_t kMostLimits = 64;
constexpr std::size_t kMostCpus = 8192;
constexpr std::size_t kMostPorts = 256;
constexpr std::size_t kMostCleanups = 1000;
constexpr std::size_t kMostFiles = 4096;
constexpr std::size_t kMostNeeds = 10'000;
constexpr std::size_t kLongestStallMatch = 4096;
constexpr Duration kLeastStallFloor = std::chrono::seconds{1};

[[noreturn]] void refuse(const std::string& field, const std::string& problem) {
  throw Refusal{Refusal::Code::invalid, field + ": " + problem};
}

void validate_strings(const std::string& field, const std::vector<std::string>& strings) {
  std::size_t total = 0;
  for (const std::string& text : strings) {
    validate_text(field, text, kLongestArgument);
    total += text.size() + 1 + sizeof(char*);
  }
  if (total > kLongestCommand) refuse(field, "longer than Linux allows (6 MiB)");
}

void validate_variables(const std::string& field, const std::vector<std::string>& entries) {
  validate_strings(field, entries);
  for (const std::string& entry : entries) {
    if (entry.starts_with('=') || entry.find('=') == std::string::npos) {
      refuse(field, in_quotes(entry) + " is not of the form KEY=VALUE");
    }
  }
}

void validate_absolute_path(const std::string& field, const std::string& path) {
  validate_text(field, path, kLongestPath);
  if (!path.starts_with('/')) refuse(field, in_quotes(path) + " is not an absolute path");
}

void validate_timeout(const std::string& field, std::optional<Duration> timeout) {
  validate_duration(field, timeout);
  if (timeout == Duration{}) refuse(field, "must be more than 0; leave it out to set no limit");
}

void validate_command(const std::string& field, const std::vector<std::string>& command) {
  if (command.empty()) refuse(field, "there is no command to run");
  if (command[0].empty()) refuse(field, "the program's name is empty");
  validate_strings(field, command);
}

// This looks at the text alone. The helper job that removes the path checks what it then leads to.
void validate_removable(std::string path, const Surroundings& surroundings) {
  if (path.empty()) refuse("path", "it is empty");
  validate_absolute_path("path", path);
  if (!path.ends_with('/')) path += '/';
  const std::string shown = in_quotes(path.size() > 1 ? path.substr(0, path.size() - 1) : path);
  for (const char* part : {"//", "/./", "/../"}) {
    if (path.find(part) != std::string::npos) {
      refuse("path", shown + R"( is not plain: it holds "//", "." or "..")");
    }
  }
  if (path == "/") refuse("path", "\"/\" is never removed");
  bool holds_home = path == "/root/" ||
                    (path.starts_with("/home/") && std::count(path.begin(), path.end(), '/') <= 3);
  for (const std::string& entry : surroundings.environment) {
    holds_home = holds_home || (entry + "/").starts_with("HOME=" + path);
  }
  if (holds_home) refuse("path", shown + " is a home folder, or holds one, and is never removed");
}

void validate_shm(const std::string& name) {
  validate_text("shm", name, 256);
  const std::string bare = name.substr(name.starts_with('/') ? 1 : 0);
  if (bare.empty() || bare == "." || bare == ".." || bare.find('/') != std::string::npos) {
    refuse("shm", in_quotes(name) + R"( is no name of shared memory, such as "/buffer")");
  }
}

void validate_readiness(const std::string& field, const Readiness& ready) {
  validate_label(field + ".port", ready.port, kLongestName);
  validate_label(field + ".http", ready.http, kLongestPath);
  validate_text(field + ".log", ready.log, kLongestReason);
  if (!ready.command.empty()) validate_command(field + ".command", ready.command);
  if (ready.http.empty()) return;
  if (ready.port.empty()) refuse(field + ".http", "it needs a port");
  if (!ready.http.starts_with('/')) refuse(field + ".http", "the path must begin with \"/\"");
}

void validate_liveness(const std::string& field, const Liveness& live) {
  validate_readiness(field, {.port = live.port, .http = live.http, .command = live.command});
  if (live.port.empty() && live.command.empty()) refuse(field, "it needs a port or a command");
  validate_duration(field + ".every", live.every);
  if (live.every < std::chrono::milliseconds{10}) refuse(field + ".every", "must be at least 10ms");
  if (live.failures < 1 || live.failures > 1000)
    refuse(field + ".failures", "must be from 1 to 1000");
}

void validate_quota(const std::string& field, const Quota& quota, const Settings& settings) {
  if (quota == Quota{}) return;
  if (!(quota.cpus == 0 || (quota.cpus >= 0.01 && quota.cpus <= kMostCpus))) {
    refuse(field + ".cpus", "must be from 0.01 to 8192");
  }
  if (settings.no_quotas.empty()) return;
  const auto need = [&](bool wanted, const char* controller, const char* what) {
    if (!wanted || std::ranges::count(settings.controllers, controller) > 0) return;
    throw Refusal{Refusal::Code::wrong_state,
                  fmt::format("{}: cannot limit its {}: {}", field, what, settings.no_quotas)};
  };
  need(quota.memory > 0, "memory", "memory");
  need(quota.cpus > 0, "cpu", "CPUs");
  need(quota.processes > 0, "pids", "processes");
}

}  // namespace

void validate_room(std::uint64_t more, const Group& group, const Limits& limits) {
  const std::uint64_t total = group.tasks.size() + more;
  if (total > limits.tasks_per_group) {
    throw Refusal{Refusal::Code::over_limit,
                  fmt::format("{} tasks are more than a group may have ({}); split the work, or "
                              "raise limits.tasks_per_group in tetherd.toml",
                              total, limits.tasks_per_group)};
  }
  std::uint64_t at_once = std::uint64_t{group.run.counts.pending} + group.run.counts.running + more;
  if (group.spec.max_parallel > 0) {
    at_once = std::min<std::uint64_t>(at_once, group.spec.max_parallel);
  }
  if (at_once > limits.running_tasks_per_group) {
    throw Refusal{Refusal::Code::over_limit,
                  fmt::format("{} tasks at once are more than a group may run ({}); bound them "
                              "with -j, or raise limits.running_tasks_per_group in tetherd.toml",
                              at_once, limits.running_tasks_per_group)};
  }
}

void validate_load(const Limits& limits, std::uint32_t account, const Load& present,
                   const Load& more) {
  if (account == 0) return;
  const auto check = [&](std::uint64_t Load::*kind, const char* what, const char* key) {
    const std::uint64_t most = limits.per_user.*kind;
    if (more.*kind == 0 || present.*kind + more.*kind <= most) return;
    throw Refusal{
        Refusal::Code::over_limit,
        fmt::format(
            "a user may have {} {}; wait for some to end, or ask an admin to raise users.{}", most,
            what, key)};
  };
  check(&Load::groups, "live groups", "live_groups");
  check(&Load::tasks, "tasks in live groups", "tasks");
  check(&Load::tasks_at_once, "tasks that could run at once", "running_tasks");
  check(&Load::members, "members", "members");
  check(&Load::ports, "ports", "ports");
}

void validate_duration(const std::string& field, std::optional<Duration> duration) {
  if (!duration) return;
  if (*duration < Duration{}) refuse(field, "a duration cannot be negative");
  if (*duration > common::kLongestDuration) refuse(field, "longer than ten years");
}

void validate_signal(const std::string& field, int signal) {
  if (signal < 1 || signal > common::kHighestSignal) {
    refuse(field, fmt::format("there is no signal {}", signal));
  }
}

void validate_text(const std::string& field, const std::string& text, std::size_t limit) {
  if (text.size() > limit) {
    refuse(field, fmt::format("{} bytes are more than the limit of {}", text.size(), limit));
  }
  if (text.find('\0') != std::string::npos) refuse(field, in_quotes(text) + " holds a NUL byte");
}

void validate_label(const std::string& field, const std::string& text, std::size_t limit) {
  validate_text(field, text, limit);
  if (common::printable(text) != text) {
    refuse(field, in_quotes(text) + " may not hold a control character");
  }
}

void validate_name(const std::string& field, const std::string& name) {
  validate_label(field, name, kLongestName);
  if (name.find('/') != std::string::npos) refuse(field, in_quotes(name) + " may not hold a \"/\"");
}

void validate(const std::string& field, const Surroundings& surroundings) {
  // An inherited entry need not be KEY=VALUE; it is passed on as it is.
  validate_strings(field + ".environment", surroundings.environment);
  validate_strings(field + ".declared", surroundings.declared);
  validate_strings(field + ".templates", surroundings.templates);
  validate_absolute_path(field + ".cwd", surroundings.cwd);
  if (surroundings.umask > 0777) refuse(field + ".umask", "must be at most 0777");
  if (surroundings.nice < -20 && surroundings.nice) refuse(field + ".nice", "must be at least -20");
  if (surroundings.nice > 19) refuse(field + ".nice", "must be at most 19");
  if (surroundings.limits.size() > kMostLimits) refuse(field + ".limits", "more than 64 of them");
  if (surroundings.cpu_affinity.size() > kMostCpus) {
    refuse(field + ".cpu_affinity", "more than 8192 CPUs");
  }
}

void validate(const ResourceSpec& resource, const Surroundings& surroundings) {
  validate_label("the resource's name", resource.name, kLongestName);
  switch (resource.kind) {
    case ResourceKind::path:
      return validate_removable(resource.path, surroundings);
    case ResourceKind::shm:
      return validate_shm(resource.path);
    case ResourceKind::command:
      validate_timeout("timeout", resource.timeout);
      return validate_command("command", resource.command);
    case ResourceKind::callback:
      return;
  }
}

void refuse_if_shared(const Group& group, const std::string& action) {
  if (!group.spec.rendezvous) return;
  throw Refusal{Refusal::Code::wrong_state,
                "cannot " + action + " " + label(group) + ": it runs on several nodes"};
}

static void validate(const Rendezvous& rendezvous) {
  validate_name("rendezvous: the job", rendezvous.job);
  validate_label("rendezvous.host", rendezvous.host, 255);
  validate_label("rendezvous.address", rendezvous.address, 255);
  if (rendezvous.nodes < 1 || rendezvous.nodes > 4096) refuse("nodes", "must be from 1 to 4096");
  if (rendezvous.min_nodes > rendezvous.nodes) {
    refuse("min_nodes", fmt::format("must be at most `nodes`, which is {}", rendezvous.nodes));
  }
  if (rendezvous.node_rank >= rendezvous.nodes) {
    refuse("node_rank",
           fmt::format("ranks count from 0, so it must be less than {}", rendezvous.nodes));
  }
  validate_timeout("rendezvous.timeout", rendezvous.timeout);
  if (rendezvous.lease < std::chrono::seconds{2} || rendezvous.lease > std::chrono::hours{24}) {
    refuse("rendezvous.lease", "must be from 2s to 24h");
  }
  if (rendezvous.certificate.empty() != rendezvous.key.empty()) {
    refuse("rendezvous", "a certificate for etcd and its key must come together");
  }
  if (std::max({rendezvous.job_key.size(), rendezvous.user.size(), rendezvous.password.size()}) >
      4096) {
    refuse("rendezvous", "the job key, etcd's user and its password may have 4096 bytes each");
  }
  if (rendezvous.job_key.find('\0') != std::string::npos) {
    refuse("rendezvous.job_key", "must not hold a NUL byte");
  }
}

void validate(const GroupSpec& spec) {
  if (spec.rendezvous) validate(*spec.rendezvous);
  validate_name("name", spec.name);
  if (!spec.name.empty() && spec.name.find_first_not_of("0123456789") == std::string::npos) {
    refuse("name", in_quotes(spec.name) + " is all digits, and would be taken for an id");
  }
  validate("surroundings", spec.surroundings);
  validate_timeout("timeout", spec.timeout);
  if (!spec.log_dir.empty()) validate_absolute_path("log_dir", spec.log_dir);
  validate_timeout("stall", spec.stall);
  validate_duration("stall_floor", spec.stall_floor);
  if (spec.stall_floor < kLeastStallFloor) refuse("stall_floor", "it must be at least 1s");
  if (!spec.stall_match.empty() && !spec.stall) {
    refuse("stall_match", "it needs a duration for stall, such as --stall 10m");
  }
  if (spec.stall_match.size() > kLongestStallMatch) refuse("stall_match", "it is over 4 KiB long");
  validate_duration("settle", spec.settle);
  if (spec.free_ports.size() > kMostPorts) refuse("free_ports", "more than 256 of them");
  for (const std::string& name : spec.free_ports) {
    validate_label("free_ports", name, kLongestName);
    if (name.empty() || name.find('=') != std::string::npos) {
      refuse("free_ports", in_quotes(name) + " cannot name a variable");
    }
  }
  if (spec.files.size() > kMostFiles) refuse("files", "more than 4096 of them");
  for (const SourceFile& file : spec.files) {
    validate_absolute_path("files", file.path);
    validate_text("files: a digest", file.digest, kLongestName);
  }
  if (spec.cleanups.size() > kMostCleanups) refuse("cleanups", "more than 1000 of them");
  for (const ResourceSpec& cleanup : spec.cleanups) {
    if (cleanup.kind == ResourceKind::callback) refuse("cleanups", "only a member has callbacks");
    validate(cleanup, spec.surroundings);
  }
}

void validate(const TaskSpec& task, const Group& group, const Settings& settings) {
  validate_name("task name", task.name);
  const std::string field = "tasks." + task.name;
  if (!task.is_batch() || !task.command.empty()) validate_command(field + ".command", task.command);
  if (task.is_batch() && task.replicas > 0)
    refuse(field, "it may have items or replicas, not both");
  validate_items(task, task.items, 0);
  if (task.open_stdin && task.stdin_replica >= task.count()) {
    refuse(field + ".stdin_replica", fmt::format("the highest is {}", task.count() - 1));
  }
  validate_readiness(field + ".ready", task.ready);
  if (task.live) validate_liveness(field + ".live", *task.live);
  validate_watch(task, group);
  validate_timeout(field + ".ready_timeout", task.ready_timeout);
  validate_timeout(field + ".heartbeat", task.heartbeat);
  validate_duration(field + ".restart_delay", task.restart_delay);
  validate_duration(field + ".healthy_after", task.healthy_after);
  if (task.again_on.size() > 255) refuse(field + ".again_on", "more than 255 of them");
  for (const std::uint32_t code : task.again_on) {
    if (code < 1 || code > 255) refuse(field + ".again_on", "an exit code must be from 1 to 255");
  }
  validate_quota(field, task.quota, settings);
  constexpr std::array kBindings{"", "node", "socket", "exclusive", "core-complex"};
  if (std::count(kBindings.begin(), kBindings.end(), task.numa_binding) == 0) {
    refuse(field + ".numa_binding",
           in_quotes(task.numa_binding) + " is none of node, socket, exclusive and core-complex");
  }
  validate_variables(field + ".env", task.env);
  validate_strings(field + ".templates", task.templates);
  validate_text(field + ".cwd", task.cwd, kLongestPath);
  validate_timeout(field + ".timeout", task.timeout);
  if (task.timeout_percent != 0 && !(task.timeout_percent > 100 && task.timeout_percent <= 1e6)) {
    refuse(field + ".timeout_percent", "must be above 100, and at most 1000000");
  }
  validate_duration(field + ".grace", task.grace);
  validate_signal(field + ".stop_signal", task.stop_signal);
  if (task.surroundings) validate(field + ".surroundings", *task.surroundings);
  validate_text("request_id", task.request_id, kLongestName);
  validate_room(task.count(), group, settings.limits);
}

void validate_after(const TaskSpec& task, const Group& group) {
  const std::string field = "tasks." + task.name + ".after";
  if (task.after.size() > kMostNeeds) refuse(field, "more than 10000 of them");
  for (const std::string& name : task.after) {
    if (group.run.counts.may_grow && name == group.task_specs[0].name) {
      refuse(field,
             "more items may come for " + in_quotes(name) + ", so nothing can follow it yet");
    }
    if (group.spec_by_name.contains(name)) continue;
    std::vector<std::string> known;
    for (const TaskSpec& other : group.task_specs) known.push_back(other.name);
    refuse(field, "no task " + in_quotes(name) + common::did_you_mean(name, known));
  }
}

void validate_acyclic(const Group& group) {
  // Takes away the stages that need none of those left. Each that then remains needs another such.
  std::vector<std::size_t> unmet;
  std::vector<std::size_t> free;
  for (const Stage& stage : group.schedule.stages) {
    if (stage.needs.empty()) free.push_back(unmet.size());
    unmet.push_back(stage.needs.size());
  }
  for (std::size_t i = 0; i < free.size(); ++i) {
    for (const std::size_t dependent : group.schedule.stages[free[i]].needed_by) {
      if (--unmet[dependent] == 0) free.push_back(dependent);
    }
  }
  if (free.size() == unmet.size()) return;
  const auto next = [&](std::size_t stage) {
    const std::vector<std::size_t>& needs = group.schedule.stages[stage].needs;
    return *std::find_if(needs.begin(), needs.end(), [&](std::size_t n) { return unmet[n] > 0; });
  };
  std::size_t start = std::max_element(unmet.begin(), unmet.end()) - unmet.begin();
  for (std::set<std::size_t> seen; seen.insert(start).second;) start = next(start);
  std::string cycle = group.task_specs[start].name;
  std::size_t stage = start;
  do {
    stage = next(stage);
    cycle += " comes after " + group.task_specs[stage].name + (stage != start ? ", which" : "");
  } while (stage != start);
  refuse("tasks", "they wait for each other in a cycle: " + common::shorten(cycle, 1000));
}

bool name_is_taken(const TaskSpec& task, const Group& group) {
  if (group.find_tasks(task.name)) return true;
  if (!task.is_numbered()) return false;
  // One of its replicas may have the name of a task that is there.
  Group alone;
  const std::string stem = task.name + ".";
  for (auto other = group.spec_by_name.lower_bound(stem);
       other != group.spec_by_name.end() && other->first.starts_with(stem); ++other) {
    if (alone.tasks.empty()) alone.add_tasks(task);
    if (alone.find_tasks(other->first)) return true;
  }
  return false;
}

}  // namespace tether::core

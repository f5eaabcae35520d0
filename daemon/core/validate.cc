#include "daemon/core/validate.h"

#include <algorithm>

#include "common/signals.h"
#include "common/text.h"
#include "common/units.h"

namespace tether::core {
namespace {

using common::in_quotes;

constexpr std::size_t kLongestName = 128;
constexpr std::size_t kLongestPath = 4095;
// Linux's own limits on one argument or variable, and on all of them together.
constexpr std::size_t kLongestArgument = (128 << 10) - 1;
constexpr std::size_t kLongestCommand = 6 << 20;
constexpr std::size_t kMostLimits = 64;
constexpr std::size_t kMostCpus = 8192;

[[noreturn]] void refuse(const std::string& field, const std::string& problem) {
  throw Refusal{Refusal::Code::invalid, field + ": " + problem};
}

void validate_name(const std::string& field, const std::string& name) {
  validate_text(field, name, kLongestName);
  if (name.find('/') != std::string::npos) refuse(field, in_quotes(name) + " may not hold a \"/\"");
  if (common::printable(name) != name) {
    refuse(field, in_quotes(name) + " may not hold a control character");
  }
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

void validate(const std::string& field, const Surroundings& surroundings) {
  // An inherited entry need not be KEY=VALUE; it is passed on as it is.
  validate_strings(field + ".environment", surroundings.environment);
  validate_absolute_path(field + ".cwd", surroundings.cwd);
  if (surroundings.umask > 0777) refuse(field + ".umask", "must be at most 0777");
  if (surroundings.nice < -20 && surroundings.nice) refuse(field + ".nice", "must be at least -20");
  if (surroundings.nice > 19) refuse(field + ".nice", "must be at most 19");
  if (surroundings.limits.size() > kMostLimits) refuse(field + ".limits", "more than 64 of them");
  if (surroundings.cpu_affinity.size() > kMostCpus) {
    refuse(field + ".cpu_affinity", "more than 8192 CPUs");
  }
}

void validate_room(const TaskSpec& task, const Group& group, const Limits& limits) {
  const std::uint64_t total = std::uint64_t{group.tasks.size()} + task.count();
  if (total > limits.tasks_per_group) {
    throw Refusal{Refusal::Code::over_limit,
                  std::to_string(total) + " tasks are more than a group may have (" +
                      std::to_string(limits.tasks_per_group) +
                      "); split the work, or raise limits.tasks_per_group in tetherd.toml"};
  }
  std::uint64_t at_once =
      std::uint64_t{group.run.counts.pending} + group.run.counts.running + task.count();
  if (group.spec.max_parallel > 0) {
    at_once = std::min<std::uint64_t>(at_once, group.spec.max_parallel);
  }
  if (at_once > limits.running_tasks_per_group) {
    throw Refusal{Refusal::Code::over_limit,
                  std::to_string(at_once) + " tasks at once are more than a group may run (" +
                      std::to_string(limits.running_tasks_per_group) +
                      "); bound them with -j, or raise limits.running_tasks_per_group in "
                      "tetherd.toml"};
  }
}

}  // namespace

void validate_duration(const std::string& field, std::optional<Duration> duration) {
  if (!duration) return;
  if (*duration < Duration{}) refuse(field, "a duration cannot be negative");
  if (*duration > common::kLongestDuration) refuse(field, "longer than ten years");
}

void validate_signal(const std::string& field, int signal) {
  if (signal < 1 || signal > common::kHighestSignal) {
    refuse(field, "there is no signal " + std::to_string(signal));
  }
}

void validate_text(const std::string& field, const std::string& text, std::size_t limit) {
  if (text.size() > limit) {
    refuse(field, std::to_string(text.size()) + " bytes are more than the limit of " +
                      std::to_string(limit));
  }
  if (text.find('\0') != std::string::npos) refuse(field, in_quotes(text) + " holds a NUL byte");
}

void validate(const GroupSpec& spec) {
  validate_name("name", spec.name);
  if (!spec.name.empty() && spec.name.find_first_not_of("0123456789") == std::string::npos) {
    refuse("name", in_quotes(spec.name) + " is all digits, and would be taken for an id");
  }
  validate("surroundings", spec.surroundings);
  validate_timeout("timeout", spec.timeout);
  if (!spec.log_dir.empty()) validate_absolute_path("log_dir", spec.log_dir);
  validate_text("request_id", spec.request_id, kLongestName);
}

void validate(const TaskSpec& task, const Group& group, const Limits& limits) {
  validate_name("task name", task.name);
  const std::string field = "tasks." + task.name;
  if (task.command.empty()) refuse(field + ".command", "there is no command to run");
  if (task.command[0].empty()) refuse(field + ".command", "the program's name is empty");
  validate_strings(field + ".command", task.command);
  validate_variables(field + ".env", task.env);
  validate_text(field + ".cwd", task.cwd, kLongestPath);
  validate_timeout(field + ".timeout", task.timeout);
  validate_duration(field + ".grace", task.grace);
  validate_signal(field + ".stop_signal", task.stop_signal);
  if (task.surroundings) validate(field + ".surroundings", *task.surroundings);
  validate_text("request_id", task.request_id, kLongestName);
  validate_room(task, group, limits);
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

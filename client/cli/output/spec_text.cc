#include "client/cli/output/spec_text.h"

#include <array>
#include <charconv>

#include "client/cli/output/describe.h"
#include "client/cli/output/table.h"
#include "common/signals.h"
#include "common/text.h"
#include "common/units.h"

namespace tether::cli {
namespace {

// Rows under a heading. One with an empty or zero value is left out.
class Section {
 public:
  explicit Section(const std::string& heading) : heading_(common::printable(heading)) {}

  void add(const std::string& key, std::string_view value) {
    if (!value.empty()) table_.add({"", key, std::string{value}});
  }
  void add(const std::string& key, std::int64_t value) {
    if (value != 0) add(key, std::to_string(value));
  }
  void add(const std::string& key, const std::vector<std::string>& words) {
    add(key, command_line(words));
  }
  void add_duration(const std::string& key, std::optional<Duration> value) {
    if (value) add(key, common::format_duration(*value));
  }

  std::string text() const { return heading_ + "\n" + table_.render(); }

 private:
  std::string heading_;
  Table table_;
};

std::string shortest(double number) {
  std::array<char, 32> text;
  return {text.data(), std::to_chars(text.begin(), text.end(), number).ptr};
}

void add_readiness(Section& section, const TaskSpec& task) {
  section.add("ready.notify", task.ready.notify ? "true" : "");
  section.add("ready.port", task.ready.port);
  section.add("ready.http", task.ready.http);
  section.add("ready.log", task.ready.log);
  section.add("ready.command", task.ready.command);
  section.add_duration("ready_timeout", task.ready_timeout);
}

std::string task_text(const TaskSpec& task) {
  Section section{std::string{to_string(task.kind)} + " " + task.name};
  section.add("command", task.command);
  section.add("replicas", task.replicas);
  section.add("each", task.items.empty() ? "" : counted(task.items.size(), "item", "items"));
  section.add("after", task.after);
  section.add("cwd", task.cwd);
  add_readiness(section, task);
  section.add_duration("timeout", task.timeout);
  section.add_duration("heartbeat", task.heartbeat);
  section.add("restart", task.restart == Restart::never ? "" : name_of(task.restart));
  section.add("max_restarts", task.max_restarts ? std::to_string(*task.max_restarts) : "");
  section.add_duration("restart_delay", task.restart_delay);
  section.add_duration("healthy_after", task.healthy_after);
  section.add("stop_signal", task.stop_signal != 0 ? common::signal_name(task.stop_signal) : "");
  section.add("stop_scope", task.stop_scope == StopScope::main ? "main" : "");
  section.add_duration("grace", task.grace);
  section.add("gpus", task.gpus);
  section.add("memory", task.memory != 0 ? common::format_size(task.memory) : "");
  section.add("cpus", task.cpus != 0 ? shortest(task.cpus) : "");
  section.add("max_processes", task.max_processes);
  section.add("tty", task.terminal ? "true" : "");
  section.add("stdin", task.open_stdin ? "true" : "");
  for (const auto& [name, value] : task.env) {
    section.add("env", name + "=" + command_line({value}));
  }
  return section.text();
}

std::string cleanup_text(const Cleanup& cleanup) {
  Section section{cleanup.name.empty() ? "cleanup" : "cleanup " + cleanup.name};
  section.add("path", cleanup.path);
  section.add("shm", cleanup.shm);
  section.add("command", cleanup.command);
  section.add_duration("timeout", cleanup.timeout);
  return section.text();
}

}  // namespace

std::string spec_text(const GroupSpec& group) {
  Section section{group.name.empty() ? "group" : "group " + group.name};
  section.add("cwd", group.surroundings ? group.surroundings->cwd : "");
  section.add("on_failure", group.keep_going ? "continue" : "");
  section.add("jobs", group.max_parallel);
  section.add_duration("timeout", group.timeout);
  section.add_duration("stall", group.stall);
  section.add("on_stall", group.on_stall == OnStall::warn ? "warn" : "");
  section.add_duration("settle", group.settle);
  section.add("max_restarts", group.max_restarts);
  section.add("queue", group.queue);
  section.add("priority", group.priority);
  section.add("after", group.after);
  section.add("free_ports", group.free_ports);
  section.add("log_dir", group.log_dir);
  std::string text = section.text();
  for (const TaskSpec& task : group.tasks) text += "\n" + task_text(task);
  for (const Cleanup& cleanup : group.cleanups) text += "\n" + cleanup_text(cleanup);
  return text;
}

std::string_view name_of(Restart restart) {
  switch (restart) {
    case Restart::never:
      break;
    case Restart::on_failure:
      return "on-failure";
    case Restart::always:
      return "always";
  }
  return "never";
}

}  // namespace tether::cli

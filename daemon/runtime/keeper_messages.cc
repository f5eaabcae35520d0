#include "daemon/runtime/keeper_messages.h"

#include <sys/wait.h>

#include "common/text.h"
#include "daemon/keeper/channel.h"
#include "daemon/keeper/exec.h"

namespace tether::runtime {
namespace {

using core::Duration;

void set_surroundings(const core::Surroundings& surroundings, keeper::Launch& message) {
  message.mutable_environment()->Add(surroundings.environment.begin(),
                                     surroundings.environment.end());
  message.set_cwd(surroundings.cwd);
  message.set_umask(surroundings.umask);
  for (const core::ResourceLimit& limit : surroundings.limits) {
    keeper::Limit& added = *message.add_limits();
    added.set_resource(limit.resource);
    added.set_soft(limit.soft);
    added.set_hard(limit.hard);
  }
  if (surroundings.nice) message.set_nice(*surroundings.nice);
  message.mutable_cpu_affinity()->Add(surroundings.cpu_affinity.begin(),
                                      surroundings.cpu_affinity.end());
}

core::Exit to_exit(const keeper::Report::Exit& exit) {
  const int status = exit.status();
  return {.code = WIFEXITED(status) ? std::optional{WEXITSTATUS(status)} : std::nullopt,
          .signal = WIFSIGNALED(status) ? std::optional{WTERMSIG(status)} : std::nullopt,
          .at = core::Time{Duration{exit.at()}},
          .wall = core::WallTime{Duration{exit.wall()}}};
}

std::string last_line(const keeper::Report& report) {
  std::string text;
  for (const keeper::Report::Words& words : report.last_words()) text += words.data();
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return common::shorten(text.substr(text.rfind('\n') + 1), 500);
}

}  // namespace

keeper::Launch to_message(const core::Launch& launch, const Layout& layout,
                          std::uint64_t log_limit) {
  keeper::Launch message;
  message.set_version(keeper::kProtocolVersion);
  message.set_record_path(layout.record(launch.key));
  message.set_socket_path(layout.keeper_socket(launch.key));
  message.set_record_optional(launch.key.role != core::Role::task);
  if (!launch.program) return message;

  const core::Program& program = *launch.program;
  message.set_may_start(true);
  message.mutable_argv()->Add(program.argv.begin(), program.argv.end());
  set_surroundings(program.surroundings, message);
  message.add_environment(std::string{keeper::kKeeperVariable} + message.socket_path());
  message.set_stdin_mode(program.stdin_pipe ? keeper::STDIN_PIPE : keeper::STDIN_NULL);
  if (program.terminal) {
    message.mutable_terminal()->set_rows(program.terminal->rows);
    message.mutable_terminal()->set_columns(program.terminal->columns);
  }
  message.set_stop_signal(program.stop_signal);
  message.set_grace(program.grace.count());
  message.set_log_limit(log_limit);
  message.set_hold_output(program.hold_output);
  message.set_plain_log(program.plain_log);
  message.set_append_plain_log(launch.key.attempt > 1);
  message.set_scratch_folder(program.scratch_folder);
  return message;
}

keeper::Command to_message(const core::Stop& stop) {
  keeper::Command command;
  command.mutable_stop()->set_signal(stop.signal);
  command.mutable_stop()->set_first_process_only(stop.first_process_only);
  command.mutable_stop()->set_kill_at(stop.kill_at.time_since_epoch().count());
  command.mutable_stop()->set_with_group(stop.with_group);
  return command;
}

keeper::Command to_message(const core::SendSignal& signal) {
  keeper::Command command;
  command.mutable_signal()->set_signal(signal.signal);
  command.mutable_signal()->set_all_processes(signal.all_processes);
  return command;
}

core::AttemptReport to_event(const core::AttemptKey& key, const keeper::Report& report) {
  core::AttemptReport event{.key = key,
                            .started_at = core::Time{Duration{report.started_at()}},
                            .started_wall = core::WallTime{Duration{report.started_wall()}},
                            .stopped_with_group = report.stopped_with_group(),
                            .gone = report.gone(),
                            .lost = report.lost(),
                            .usage = {.stragglers = report.stragglers(),
                                      .output_bytes = report.output_bytes(),
                                      .dropped_bytes = report.dropped_bytes(),
                                      .disk_bytes = report.disk_bytes()},
                            .last_line = last_line(report),
                            .survivors = {report.survivors().begin(), report.survivors().end()}};
  if (report.has_first()) event.pid = report.first().pid();
  if (report.has_spawn_error()) {
    event.spawn_failure = {report.spawn_error().message(), report.spawn_error().not_found()};
  }
  if (report.has_exit()) event.exit = to_exit(report.exit());
  if (report.has_stopped_at()) event.stopped_at = core::Time{Duration{report.stopped_at()}};
  if (report.gone() && report.has_exit() && !report.lost()) {
    event.usage.cpu_time = Duration{report.cpu_time()};
    event.usage.peak_rss = report.peak_rss();
  }
  return event;
}

}  // namespace tether::runtime

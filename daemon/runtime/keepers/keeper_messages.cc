#include "daemon/runtime/keepers/keeper_messages.h"

#include <sys/wait.h>

#include <algorithm>

#include "common/text.h"
#include "daemon/keeper/formats/channel.h"
#include "daemon/keeper/formats/file_notice.h"
#include "daemon/keeper/task/exec.h"
#include "daemon/store/codec.h"

namespace tether::runtime {
namespace {

using core::Duration;

constexpr std::uint64_t kLargeLog = std::uint64_t{64} << 30;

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

void set_home(const Layout& layout, keeper::Launch::Home& message) {
  message.set_folder(layout.home.folder);
  message.set_device(layout.folder->id().device);
  message.set_inode(layout.folder->id().inode);
  message.set_is_lost(layout.folder->is_lost());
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
  for (const keeper::Report::Output& piece : report.output_tail()) text += piece.data();
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return common::shorten(text.substr(text.rfind('\n') + 1), 500);
}

std::vector<std::string> error_lines(const keeper::Report& report) {
  constexpr std::size_t kMostLines = 300;
  std::string text;
  for (const keeper::Report::Output& piece : report.output_tail()) text += piece.data();
  std::vector<std::string> lines;
  for (std::size_t at = 0; at < text.size() && lines.size() < kMostLines;) {
    const std::string line = text.substr(at, text.find('\n', at) - at);
    lines.push_back(common::shorten(line, 500));
    at += line.size() + 1;
  }
  return lines;
}

// Keepers say 0 for never.
std::optional<core::Time> time_at(std::int64_t nanoseconds) {
  return nanoseconds != 0 ? std::optional{core::Time{Duration{nanoseconds}}} : std::nullopt;
}

core::SignsOfLife signs_of(const keeper::Report& report) {
  const keeper::Report::Notices& notices = report.notices();
  return {.started_at = core::Time{Duration{report.started_at()}},
          .output_at = time_at(report.output_at()),
          .beat_at = time_at(notices.beat_at()),
          .held_at = time_at(report.held_at()),
          .is_held = report.held(),
          .period = notices.has_period() ? std::optional{Duration{notices.period()}} : std::nullopt,
          .extended_until = time_at(notices.extended_until()),
          .triggered_at = time_at(notices.triggered_at())};
}

core::Symptom symptom_of(const keeper::Report& report, const core::AttemptReport& event,
                         const diagnosis::Diagnoser& diagnoser) {
  const core::Exit& exit = *event.exit;
  diagnosis::Ending ending{.error_file = report.error_file(),
                           .exit_code = exit.code,
                           .signal = exit.signal,
                           .was_told = event.stopped_at.has_value(),
                           .at = exit.wall - (exit.at - event.stopped_at.value_or(exit.at))};
  for (const keeper::Report::Output& piece : report.output_tail()) {
    ending.output.push_back(
        {piece.is_stderr(), core::WallTime{Duration{piece.wall()}}, piece.data()});
  }
  return diagnoser.diagnose(ending);
}

void add_what_a_task_said(const keeper::Report& report, core::AttemptReport& event,
                          const diagnosis::Diagnoser& diagnoser) {
  const keeper::Report::Notices& notices = report.notices();
  event.signs = signs_of(report);
  event.notified_ready = notices.ready();
  if (notices.has_status()) event.status = notices.status();
  if (const std::optional<core::Time> at = time_at(notices.failed_at())) {
    event.reported = {diagnoser.diagnose_reported(notices.failure()), *at};
    event.reported->symptom.out_of_memory |= notices.out_of_memory();
  }
  if (event.exit && (report.exit().status() != 0 || !report.output_tail().empty())) {
    event.symptom = symptom_of(report, event, diagnoser);
  }
}

}  // namespace

keeper::Launch to_message(const core::Launch& launch, const Layout& layout, const Cgroups& cgroups,
                          std::uint64_t log_limit) {
  keeper::Launch message;
  message.set_version(keeper::kProtocolVersion);
  message.set_record_path(layout.folder->unpinned(layout.record(launch.key)));
  set_home(layout, *message.mutable_home());
  message.set_socket_path(layout.keeper_socket(launch.key));
  message.set_record_optional(launch.key.role != core::Role::task);
  if (launch.key.role == core::Role::stacks) {
    message.set_output_tail(keeper::OUTPUT_TAIL_STDERR);
  } else if (launch.program && !launch.program->has_peers) {
    message.set_output_tail(keeper::OUTPUT_TAIL_ON_FAILURE);
  }
  if (!launch.program) return message;

  const core::Program& program = *launch.program;
  message.set_may_start(true);
  message.set_home_optional(launch.key.role == core::Role::cleanup &&
                            program.shortcut_rmdir.empty());
  message.mutable_argv()->Add(program.argv.begin(), program.argv.end());
  set_surroundings(program.surroundings, message);
  message.add_environment(std::string{keeper::kKeeperVariable} + message.socket_path());
  if (program.notify_socket) message.add_environment("NOTIFY_SOCKET=" + message.socket_path());
  if (!program.account.is_daemons_own()) {
    keeper::Launch::Owner& owner = *message.mutable_owner();
    owner.set_uid(program.account.id);
    owner.set_gid(program.account.gid);
    owner.mutable_groups()->Add(program.account.groups.begin(), program.account.groups.end());
  }
  if (const std::string folder = cgroups.folder_for(layout.cgroup_name(launch.key));
      !folder.empty() && launch.key.role == core::Role::task) {
    keeper::Launch::Cgroup& cgroup = *message.mutable_cgroup();
    cgroup.set_folder(folder);
    cgroup.set_memory(program.quota.memory);
    cgroup.set_cpus(program.quota.cpus);
    cgroup.set_processes(program.quota.processes);
  }
  message.set_error_file(program.error_file);
  message.set_failure_tail(program.failure_tail);
  message.set_stdin_mode(program.stdin_pipe ? keeper::STDIN_PIPE : keeper::STDIN_NULL);
  if (program.terminal) {
    message.mutable_terminal()->set_rows(program.terminal->rows);
    message.mutable_terminal()->set_columns(program.terminal->columns);
  }
  message.set_stop_signal(program.stop_signal);
  message.set_grace(program.grace.count());
  if (program.kill_at) message.set_kill_unless_renewed(program.kill_at->time_since_epoch().count());
  message.set_log_limit(program.has_large_log ? std::max(log_limit, kLargeLog) : log_limit);
  message.set_is_item(program.is_item);
  message.set_hold_output(program.hold_output);
  message.set_join_streams(program.join_streams);
  message.set_plain_log(program.plain_log);
  message.set_append_plain_log(launch.key.attempt > 1);
  message.set_scratch_folder(program.scratch_folder);
  message.set_life_pattern(program.life_pattern);
  return message;
}

keeper::Command to_message(const core::Stop& stop) {
  keeper::Command command;
  command.mutable_stop()->set_signal(stop.signal);
  command.mutable_stop()->set_first_process_only(stop.first_process_only);
  command.mutable_stop()->set_all_at_once(stop.all_at_once);
  command.mutable_stop()->set_kill_at(stop.kill_at.time_since_epoch().count());
  command.mutable_stop()->set_with_group(stop.with_group);
  command.mutable_stop()->set_signal_at(stop.signal_at.time_since_epoch().count());
  return command;
}

keeper::Command to_message(const core::SendSignal& signal) {
  keeper::Command command;
  command.mutable_signal()->set_signal(signal.signal);
  command.mutable_signal()->set_all_processes(signal.all_processes);
  return command;
}

core::AttemptReport to_event(const core::AttemptKey& key, const keeper::Report& report,
                             const diagnosis::Diagnoser& diagnoser) {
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
                            .survivors = {report.survivors().begin(), report.survivors().end()},
                            .keeper = {report.keeper().pid(), report.keeper().start_ticks()},
                            .killed_for_memory = report.killed_for_memory()};
  event.shared_kills = {report.shared_memory_kills(), report.shared_memory_limit()};
  if (report.has_first()) event.pid = report.first().pid();
  if (report.has_spawn_error()) {
    event.spawn_failure = {report.spawn_error().message(), report.spawn_error().not_found()};
  }
  if (report.has_exit()) event.exit = to_exit(report.exit());
  event.was_not_renewed = report.was_not_renewed();
  if (report.has_stopped_at()) event.stopped_at = core::Time{Duration{report.stopped_at()}};
  if ((report.gone() || report.killed_for_memory()) && report.has_exit() && !report.lost()) {
    event.usage.cpu_time = Duration{report.cpu_time()};
    event.usage.peak_rss = report.peak_rss();
  }
  if (key.role == core::Role::sampler) {
    event.standstill = store::decode<core::Standstill>(report.notices().standstill());
  }
  if (const auto files = keeper::FileNotice::decode(report.notices().files())) {
    event.file_change = {core::Time{files->changed_at}, files->path};
  }
  if (key.role == core::Role::task) {
    add_what_a_task_said(report, event, diagnoser);
  } else if (event.exit) {
    event.last_line = last_line(report);
    if (key.role == core::Role::stacks) event.error_lines = error_lines(report);
  }
  return event;
}

}  // namespace tether::runtime

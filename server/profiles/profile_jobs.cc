#include "server/profiles/profile_jobs.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "daemon/core/rules/program.h"
#include "daemon/keeper/formats/log_reader.h"
#include "daemon/runtime/logs/attempt_pruner.h"
#include "daemon/runtime/loop/errand.h"

namespace tether::server {
namespace {

constexpr std::size_t kMostProfilesOfAGroup = 4;
constexpr std::size_t kLargestProfile = 16 << 20;
// How long past its duration a job may take to put its samples together.
constexpr std::chrono::minutes kProfileOvertime{2};

// Jobs are numbered on from the time of day, so that none has the files of an earlier daemon's job.
// The number is kept short, since it is part of the path of a socket.
std::uint64_t first_profile_index() {
  return runtime::now().wall.time_since_epoch() / std::chrono::milliseconds{1} % 1'000'000'000;
}

// Reads from disk, so it runs off the loop.
std::string take_output(const std::string& record) {
  std::string output;
  keeper::LogReader reader{record};
  while (const std::optional<keeper::Frame> frame = reader.peek(keeper::kLargestFrame)) {
    if (frame->end() > kLargestProfile) break;
    if (frame->stream == keeper::Stream::out) output += frame->data;
    reader.skip_to(frame->end());
  }
  runtime::remove_attempt(record);
  return output;
}

std::string profile_error(const core::AttemptReport& report) {
  if (report.spawn_failure) return report.spawn_failure->message;
  if (!report.exit) return "the keeper of tether-profile was killed";
  if (report.exit->code == 0) return "";
  return report.last_line.empty() ? "tether-profile " + core::describe(*report.exit)
                                  : report.last_line;
}

}  // namespace

ProfileJobs::ProfileJobs(runtime::Supervisor& supervisor)
    : supervisor_(supervisor),
      last_index_(first_profile_index()),
      awaited_(std::make_shared<std::map<core::AttemptKey, OnEnd>>()),
      reports_(supervisor.watch_profiles([this](const auto* report) { on_report(*report); })) {
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator{supervisor.layout().sockets_root(), ignored}) {
    const auto key = runtime::Layout::attempt_at_socket(entry.path().filename());
    if (!key || key->role != core::Role::profile) continue;
    supervisor.keepers().prepare({.key = *key, .recovered = true});
    kill(*key);
  }
}

runtime::Hold ProfileJobs::start(const core::Group& group, const std::string& task,
                                 core::Duration duration, OnEnd on_end) {
  core::StackRequest wanted;
  if (!task.empty()) wanted.tasks = group.select(task);
  std::vector<std::string> subjects = core::stack_targets(group, {wanted});
  if (subjects.empty()) {
    throw core::Refusal{core::Refusal::Code::wrong_state,
                        fmt::format("{} has no running task{} to profile", label(group),
                                    task.empty() ? "" : " " + task)};
  }
  const std::size_t running = std::ranges::count(
      *awaited_, group.id(), [](const auto& entry) { return entry.first.group; });
  if (running >= kMostProfilesOfAGroup) {
    throw core::Refusal{core::Refusal::Code::over_limit,
                        fmt::format("{} profiles of {} are being taken already, which is the most",
                                    running, label(group))};
  }
  const core::AttemptKey key{group.id(), core::Role::profile, ++last_index_};
  supervisor_.keepers().prepare({key, core::profile_program(supervisor_.core().settings(), group,
                                                            duration, std::move(subjects))});
  supervisor_.keepers().go_ahead(key);
  awaited_->emplace(key, std::move(on_end));
  const auto overdue = std::make_shared<runtime::Timer>(supervisor_.loop());
  overdue->start(duration + kProfileOvertime, [this, key] { kill(key); });
  return runtime::hold_until([this, key, overdue, awaited = std::weak_ptr{awaited_}] {
    const auto alive = awaited.lock();
    if (alive && !alive->extract(key).empty()) kill(key);
  });
}

void ProfileJobs::kill(const core::AttemptKey& key) {
  supervisor_.keepers().stop({.key = key, .signal = SIGKILL, .kill_at = runtime::now().time});
}

void ProfileJobs::on_report(const core::AttemptReport& report) {
  if (!report.gone) {
    // A keeper that names survivors is killing them already.
    if (report.exit && report.survivors.empty()) kill(report.key);
    return;
  }
  runtime::offload(
      supervisor_.loop(), supervisor_.file_workers(),
      [record = supervisor_.layout().record(report.key)] { return take_output(record); },
      [this, key = report.key, error = profile_error(report)](std::string output) {
        if (const auto job = awaited_->extract(key)) job.mapped()(std::move(output), error);
      });
}

}  // namespace tether::server

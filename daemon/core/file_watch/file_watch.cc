#include "daemon/core/file_watch/file_watch.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/text.h"
#include "daemon/core/rules/watching.h"

namespace tether::core {
namespace {

// A watcher that fails is started again after a second, and then at twice the interval, up to this.
constexpr Duration kLongestWatcherDelay = std::chrono::minutes{1};

// Null unless the watcher's TaskSpec is to be watched now.
const TaskSpec* spec_to_watch(const Group& group, const FileWatcher& watcher) {
  const auto found = group.spec_by_name.find(watcher.task);
  if (found == group.spec_by_name.end() || !group.is_going()) return nullptr;
  return group.watched_specs.contains(found->second) ? &group.task_specs[found->second] : nullptr;
}

std::uint64_t hash_of_arguments(const Group& group, const TaskSpec& spec) {
  std::uint64_t hash = std::hash<std::string>{}(watch_folder(group, spec));
  for (const std::string& pattern : spec.watch)
    hash = 31 * hash + std::hash<std::string>{}(pattern);
  return hash;
}

}  // namespace

JobRunner FileWatch::job_of(const Group& group, std::size_t index) {
  return {context_,      group, group.run.watchers.edit()[index].job,
          Role::watcher, index, std::nullopt};
}

std::vector<FileWatch::Found> FileWatch::review(const Group& group) {
  std::vector<Found> found;
  if (group.run.state == GroupState::queued || has_ended(group.run.state)) return found;
  enlist(group);
  for (std::size_t index = 0; index < group.run.watchers->size(); ++index) {
    if (!context_.is_recovering()) agree_with_spec(group, index);
    FileWatcher& watcher = group.run.watchers.edit()[index];
    if (!watcher.is_change_due || group.run.state == GroupState::paused) continue;
    watcher.is_change_due = false;
    context_.save(group);
    if (spec_to_watch(group, watcher) != nullptr) {
      found.push_back({group.spec_by_name.at(watcher.task), *watcher.change});
    }
  }
  return found;
}

// A watcher keeps its place in the list for good, since that place names its files.
void FileWatch::enlist(const Group& group) {
  std::vector<FileWatcher>& watchers = group.run.watchers.edit();
  for (const std::size_t spec_index : group.watched_specs) {
    const std::string& name = group.task_specs[spec_index].name;
    if (std::ranges::find(watchers, name, &FileWatcher::task) != watchers.end()) continue;
    watchers.push_back({.task = name});
    context_.save(group);
  }
}

void FileWatch::agree_with_spec(const Group& group, std::size_t index) {
  FileWatcher& watcher = group.run.watchers.edit()[index];
  const TaskSpec* spec = spec_to_watch(group, watcher);
  const bool is_outdated = spec == nullptr || hash_of_arguments(group, *spec) != watcher.arguments;
  const bool waits = !is_outdated && watcher.retry_at > context_.time();
  context_.set_timer({group.id(), TimerKind::watcher_retry, index},
                     waits ? watcher.retry_at : std::nullopt);
  if (watcher.job.is_running()) {
    if (is_outdated && !watcher.job.overdue) job_of(group, index).cut_short();
    return;
  }
  if (spec == nullptr || waits) return;
  if (is_outdated) {
    watcher = {
        .task = spec->name, .job = watcher.job, .arguments = hash_of_arguments(group, *spec)};
  }
  watcher.retry_at.reset();
  job_of(group, index).start(watcher_program(context_.settings(), group, *spec));
}

void FileWatch::on_report(const Group& group, const AttemptReport& report) {
  if (report.key.index >= group.run.watchers->size()) return;
  FileWatcher& watcher = group.run.watchers.edit()[report.key.index];
  if (!watcher.job.is_running() || report.key.attempt != watcher.job.attempt) return;
  if (report.file_change && !watcher.job.overdue) note_change(group, watcher, *report.file_change);
  const auto ended = job_of(group, report.key.index).on_report(report);
  // One that has no pid was never started, since the last daemon died before it could do so.
  if (ended && !watcher.job.overdue && (report.pid || report.spawn_failure)) {
    note_failure(group, watcher, ended->error);
  }
}

void FileWatch::note_change(const Group& group, FileWatcher& watcher, const FileChange& change) {
  if (std::exchange(watcher.failures, 0) > 0) context_.save(group);
  if (watcher.change && change.at <= watcher.change->at) return;
  if (const TaskSpec* spec = spec_to_watch(group, watcher); spec && change.path.empty()) {
    context_.notice(group, common::printable(fmt::format("{}: no file matches {} yet, in {}",
                                                         spec->name, fmt::join(spec->watch, ", "),
                                                         watch_folder(group, *spec))));
  }
  watcher.change = change;
  watcher.is_change_due = !change.path.empty();
  context_.save(group);
}

void FileWatch::note_failure(const Group& group, FileWatcher& watcher, const std::string& error) {
  const Duration delay = std::chrono::seconds{1 << std::min(watcher.failures, 6U)};
  watcher.retry_at = context_.time() + std::min(delay, kLongestWatcherDelay);
  if (watcher.failures++ > 0) return;
  const std::string message =
      fmt::format("{}: its files are not watched for now: {}", watcher.task, error);
  context_.log(group, "watcher_failed", message);
  context_.notice(group, message);
}

void FileWatch::on_overdue(const Group& group, std::size_t index) {
  job_of(group, index).cut_short();
}

void FileWatch::call_off(const Group& group) {
  for (std::size_t index = 0; index < group.run.watchers->size(); ++index) {
    job_of(group, index).call_off();
  }
}

void FileWatch::restore(const Group& group, bool rebooted) {
  for (std::size_t index = 0; index < group.run.watchers->size(); ++index) {
    if (!(*group.run.watchers)[index].job.is_running()) continue;
    rebooted ? job_of(group, index).forget() : job_of(group, index).find(std::nullopt);
  }
}

}  // namespace tether::core

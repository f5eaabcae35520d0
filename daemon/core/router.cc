#include "daemon/core/router.h"

#include <algorithm>

namespace tether::core {
namespace {

template <typename Key, typename Row>
std::optional<Row> row_at(const std::map<Key, Row>& rows, Key key) {
  const auto found = rows.find(key);
  return found != rows.end() ? std::optional{found->second} : std::nullopt;
}

GroupChanges rows_of(const Group& group, const Unsaved& unsaved) {
  GroupChanges rows{.run = group.run, .items = unsaved.items};
  if (unsaved.spec) rows.spec = group.spec;
  if (unsaved.revised_spec) rows.revised_spec = group.spec;
  for (const std::size_t i : unsaved.task_specs) rows.task_specs[i] = group.task_specs[i];
  for (const TaskIndex task : unsaved.tasks) rows.tasks[task] = group.tasks[task];
  for (const ResourceId id : unsaved.resources)
    rows.resources[id] = row_at(group.resources->all, id);
  return rows;
}

// When the attempt failed or ended. One that is still running comes after all those.
Time time_of(const AttemptReport& report, Time now) {
  if (report.reported) return std::min(report.reported->at, now);
  return report.exit ? std::min(report.exit->at, now) : now;
}

AttemptReport start_of(const AttemptReport& report) {
  return {.key = report.key,
          .pid = report.pid,
          .started_at = report.started_at,
          .started_wall = report.started_wall,
          .survivors = report.survivors,
          .keeper = report.keeper,
          .signs = report.signs,
          .notified_ready = report.notified_ready,
          .file_change = report.file_change};
}

}  // namespace

Step Router::step(Event event, Now now) {
  context_.now_ = now;
  std::visit([this](auto& what) { route(what); }, event);
  advance_groups();
  nodes_.publish_changes();
  return {std::exchange(context_.effects_, {}), std::exchange(answer_, {})};
}

void Router::advance_groups() {
  std::set<GroupId>& due = context_.to_revisit_;
  for (;;) {
    while (!due.empty()) {
      const Group& group = groups_.get(due.extract(due.begin()).value());
      if (group.spec.rendezvous) {
        if (!context_.is_recovering()) nodes_.follow_peers(group);
        private_etcd_.review(group);
        nodes_.note_change(group.id());
      }
      stuck_detector_.review(group);
      review_files(group);
      lifecycle_.advance(group.id());
    }
    auto decisions = context_.is_recovering() ? std::nullopt : admission_.decide();
    if (!decisions) return;
    for (const GroupId id : decisions->admitted) lifecycle_.start(id);
    for (Failure& failure : decisions->failed) lifecycle_.fail(std::move(failure));
  }
}

void Router::review_files(const Group& group) {
  for (const FileWatch::Found& found : file_watch_.review(group)) {
    lifecycle_.on_files_changed(group.id(), found.spec_index, found.change);
  }
}

void Router::route(const InterruptAll& event) {
  for (const Interrupt& request : event.each) lifecycle_.interrupt(request);
}

void Router::route(const Renew& event) {
  const Member& member = members_.get(event.member);
  members_.renew(member);
  const Group* group = members_.group_of(member);
  if (group != nullptr && event.beat) watchdog_.note_life(*group, context_.time());
}

void Router::route(const RanksFound& event) {
  if (const Group* group = groups_.find(event.group)) stuck_detector_.on_ranks_found(*group);
}

void Router::route(const ReleaseResource& event) {
  const Group* group = resources_.group_of(event.id);
  pass_on(resources_.release(event));
  if (group != nullptr) answer_ = {.group = group->id(), .resource = event.id};
}

void Router::route(Reconfigure& event) {
  context_.settings_.limits = event.limits;
  context_.settings_.gpus = std::move(event.gpus);
  admission_.on_reconfigured();
}

void Router::route(const AttemptReport& report) {
  const bool has_freed_gpus = report.gone && admission_.release_gpus_from_unkillable(report.key);
  const Group* group = groups_.find(report.key.group);
  if (group == nullptr) return;
  if (has_freed_gpus) context_.revisit(*group);
  if (report.was_not_renewed) nodes_.on_tasks_not_renewed(*group, report.key);
  switch (report.key.role) {
    case Role::task:
      stuck_detector_.on_task_report(*group, report);
      return lifecycle_.on_report(report);
    case Role::probe:
    case Role::report:
      return lifecycle_.on_report(report);
    case Role::cleanup:
      return pass_on(resources_.on_cleanup_report(*group, report));
    case Role::stacks:
      return pass_on(*group, watchdog_.on_stacks_report(*group, report));
    case Role::etcd:
      if (auto news = private_etcd_.on_report(*group, report)) nodes_.on_news(std::move(*news));
      return;
    case Role::sampler:
      return stuck_detector_.on_sampler_report(*group, report);
    case Role::watcher:
      return file_watch_.on_report(*group, report);
    case Role::hook:
    case Role::stuck_hook:
    case Role::profile:
      return;
  }
}

void Router::route(const OtherNodesLeft& event) {
  if (const Group* group = groups_.find(event.group)) private_etcd_.on_other_nodes_left(*group);
}

void Router::route(const SubmissionFailed& event) {
  const Group* group = groups_.find(event.group);
  if (group == nullptr) return;
  lifecycle_.on_submission_failed(event.group);
  private_etcd_.call_off(*group);
  file_watch_.call_off(*group);
  if (group->spec.rendezvous) nodes_.note_change(event.group);
  forget(event.group);
  context_.changes_.forget(event.group);
}

void Router::forget(GroupId id) {
  resources_.forget(groups_.get(id));
  context_.unsaved_groups_.erase(id);
  context_.to_revisit_.erase(id);
  groups_.erase(id);
}

void Router::route(Restored& event) {
  context_.is_recovering_ = true;
  saved_counters_ = event.snapshot.counters;
  const bool rebooted = event.snapshot.boot_id != event.boot_id;
  if (rebooted) {
    // After a reboot the runtime may have raised the counters past ids that the store has lost.
    saved_counters_.reset();
    context_.changes_.boot_id = event.boot_id;
  }
  lifecycle_.restore(std::move(event));
  for (const auto& [id, group] : groups_.all()) private_etcd_.restore(group, rebooted);
  for (const auto& [id, group] : groups_.all()) stuck_detector_.restore(group, rebooted);
  for (const auto& [id, group] : groups_.all()) file_watch_.restore(group, rebooted);
  advance_groups();
  // If the last daemon never got to start a task, it must not start in a group that is to stop.
  for (Effect& effect : context_.effects_) {
    auto* launch = std::get_if<Launch>(&effect);
    if (launch != nullptr && launch->key.role == Role::task &&
        !groups_.get(launch->key.group).is_going()) {
      launch->program.reset();
    }
  }
}

void Router::route(Recovered& event) {
  const Time now = context_.time();
  // The starts come first, because a task's deadline counts from its start.
  for (const AttemptReport& report : event.reports) {
    if (report.pid) route(start_of(report));
  }
  // Then the restarts for changed files, since the last daemon may have begun one and not stored
  // it.
  for (const auto& [id, group] : groups_.all()) review_files(group);
  std::ranges::stable_sort(event.reports, {},
                           [&](const auto& report) { return time_of(report, now); });
  for (const AttemptReport& report : event.reports) {
    fire_timers(time_of(report, now));
    route(report);
    advance_groups();
  }
  fire_timers(now);
  context_.is_recovering_ = false;
  lifecycle_.finish_recovery();
}

void Router::pass_on(std::optional<Failure> failure) {
  if (failure) lifecycle_.fail(std::move(*failure));
}

void Router::pass_on(const std::optional<Resources::Cleaned>& cleaned) {
  if (cleaned) lifecycle_.on_cleaned(*cleaned);
}

void Router::pass_on(const Group& group, const std::optional<Watchdog::Findings>& findings) {
  if (findings) lifecycle_.on_stacks(group.id(), *findings);
}

void Router::fire_timers(Time until) {
  while (const std::optional<Timers::Due> due = context_.timers_.take_due(until)) {
    fire(*due);
    advance_groups();
  }
}

void Router::fire(const Timers::Due& due) {
  const auto [id, kind, index] = due.key;
  const Group* group = groups_.find(id);  // Null only for a lease.
  const auto task = static_cast<TaskIndex>(index);
  switch (kind) {
    case TimerKind::start:
      return admission_.on_start_timer(*group);
    case TimerKind::group_timeout:
      return pass_on(watchdog_.on_timeout(*group, std::nullopt, due.at));
    case TimerKind::task_timeout:
      return pass_on(watchdog_.on_timeout(*group, task, due.at));
    case TimerKind::stall:
      return watchdog_.on_silence(*group, std::nullopt, due.at);
    case TimerKind::heartbeat:
      return watchdog_.on_silence(*group, task, due.at);
    case TimerKind::readiness:
      return pass_on(watchdog_.on_never_ready(*group, task, due.at));
    case TimerKind::guards:
      return watchdog_.on_guards_due(*group, MemberId{index}, due.at);
    case TimerKind::stacks:
      return pass_on(*group, watchdog_.on_stacks_overdue(*group));
    case TimerKind::sampler_start:
      return stuck_detector_.on_start_due(*group);
    case TimerKind::sampler:
      return stuck_detector_.on_sampler_overdue(*group);
    case TimerKind::stuck:
      return pass_on(stuck_detector_.on_stop_due(*group, due.at));
    case TimerKind::cleanup:
      return pass_on(resources_.on_cleanup_overdue(*group, ResourceId{index}));
    case TimerKind::meeting:
      return nodes_.on_meeting_overdue(*group);
    case TimerKind::watcher:
      return file_watch_.on_overdue(*group, index);
    case TimerKind::watcher_retry:
    case TimerKind::memory:
    case TimerKind::more_nodes:
      return context_.revisit(*group);
    case TimerKind::etcd:
      return private_etcd_.on_overdue(*group);
    case TimerKind::settle:
      return lifecycle_.on_settled(id);
    case TimerKind::outsiders:
      return lifecycle_.on_outsiders_overdue(id);
    case TimerKind::unkillable:
      return lifecycle_.on_unkillable(id, task);
    case TimerKind::restart:
      return lifecycle_.on_restart_due(id, task);
    case TimerKind::probe:
      return lifecycle_.on_probe_overdue(id, task);
    case TimerKind::report:
      return lifecycle_.on_report_overdue(id);
    case TimerKind::lease:
      return lifecycle_.on_member_died(MemberId{index});
  }
}

std::optional<Time> Router::next_deadline() const {
  return context_.is_recovering() ? std::nullopt : context_.timers_.earliest();
}

bool Router::has_changes() const {
  return !context_.unsaved_groups_.empty() || !context_.unsaved_members_.empty() ||
         !context_.changes_.empty();
}

Changes Router::take_changes() {
  Changes changes = std::exchange(context_.changes_, {});
  for (const auto& [id, unsaved] : std::exchange(context_.unsaved_groups_, {})) {
    changes.groups.emplace(id, rows_of(groups_.get(id), unsaved));
  }
  for (const MemberId id : std::exchange(context_.unsaved_members_, {})) {
    changes.members[id] = row_at(members_.all(), id);
  }
  if (const Counters next = counters(); next != saved_counters_)
    changes.counters = saved_counters_ = next;
  return changes;
}

Counters Router::counters() const {
  Counters next;
  lifecycle_.write_counters(next);
  resources_.write_counters(next);
  members_.write_counters(next);
  return next;
}

}  // namespace tether::core

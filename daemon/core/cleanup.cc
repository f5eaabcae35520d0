#include "daemon/core/cleanup.h"

#include "common/text.h"
#include "common/units.h"
#include "daemon/core/program.h"
#include "daemon/core/stopping.h"
#include "daemon/core/tasks.h"

namespace tether::core {
namespace {

// One of a group's chores: a resource's clean-up or, with no resource, the report.
class ChoreRef {
 public:
  ChoreRef(State& state, Group& group, Resource* resource)
      : state_(state),
        group_(group),
        resource_(resource),
        chore_(resource != nullptr ? resource->chore : group.run.report) {}

  AttemptKey key() const {
    if (resource_ == nullptr) return {group_.id(), Role::report, 0, chore_.attempt};
    return {group_.id(), Role::cleanup, number(resource_->id), chore_.attempt};
  }

  void start() {
    chore_ = {.attempt = chore_.attempt + 1,
              .deadline = state_.now.time + state_.settings.limits.cleanup_timeout};
    launch(false);
  }

  void find(bool rebooted) {
    if (!chore_.is_running()) return;
    if (rebooted) return start();
    launch(true);
    if (chore_.overdue) kill();
  }

  void on_report(const AttemptReport& report) {
    if (!chore_.is_running() || report.key != key()) return;
    if (report.gone) return finish(error_in(report));
    // What it leaves running goes the way of a task's stragglers.
    if (report.exit) kill();
  }

  void on_overdue() {
    if (std::exchange(chore_.overdue, true)) return finish(too_slow() + ", and cannot be killed");
    chore_.deadline = state_.now.time + state_.settings.limits.unkillable_after;
    kill();
    touch();
  }

 private:
  void launch(bool recovered) {
    state_.effects.emplace_back(Launch{key(),
                                       resource_ != nullptr
                                           ? cleanup_program(state_.settings, group_, *resource_)
                                           : report_program(state_.settings, group_),
                                       recovered});
    touch();
  }

  void kill() { state_.effects.emplace_back(Stop{key(), kSigKill, false, state_.now.time}); }

  void touch() {
    if (resource_ != nullptr) return state_.touch(group_, *resource_);
    state_.touch(group_);
    state_.arm(group_);
  }

  std::string too_slow() const {
    return "it took more than " + common::format_duration(state_.settings.limits.cleanup_timeout);
  }

  std::string error_in(const AttemptReport& report) const {
    if (report.spawn_failure) return report.spawn_failure->message;
    if (report.exit && report.exit->code == 0) return "";
    if (chore_.overdue) return too_slow();
    if (!report.exit) return "its keeper was killed";
    return report.last_line.empty() ? describe(*report.exit) : report.last_line;
  }

  void finish(const std::string& error) {
    chore_.deadline.reset();
    if (resource_ != nullptr) {
      resource_->state = error.empty() ? ResourceState::released : ResourceState::failed;
      resource_->error = error;
    }
    touch();
    if (error.empty()) return;
    const std::string message =
        (resource_ != nullptr
             ? "the clean-up of " + common::in_quotes(resource_->name) + " failed: "
             : "report.json was not written: ") +
        error;
    state_.log(group_, "resource_failed", message);
    spoil(state_, group_, {.kind = CauseKind::cleanup, .message = message});
  }

  State& state_;
  Group& group_;
  Resource* resource_;
  Chore& chore_;
};

std::optional<ChoreRef> find_chore(State& state, Group& group, bool is_report, std::uint64_t id) {
  if (is_report) return ChoreRef{state, group, nullptr};
  const auto resource = group.resources.find(ResourceId{id});
  if (resource == group.resources.end()) return std::nullopt;
  return ChoreRef{state, group, &resource->second};
}

}  // namespace

void add_scratch_folder(State& state, Group& group) {
  const ResourceId id{state.counters.resource++};
  state.touch(group, group.resources[id] = {.id = id,
                                            .name = "TETHER_TMPDIR",
                                            .path = scratch_folder(state.settings, group.id()),
                                            .is_scratch = true});
}

bool release_resources(State& state, Group& group) {
  for (auto newest = group.resources.rbegin(); newest != group.resources.rend(); ++newest) {
    Resource& resource = newest->second;
    if (has_ended(resource.state)) continue;
    if (resource.state == ResourceState::held && !state.recovering) {
      resource.state = ResourceState::releasing;
      ChoreRef{state, group, &resource}.start();
    }
    return false;
  }
  return true;
}

bool write_report(State& state, Group& group) {
  if (group.spec.log_dir.empty()) return true;
  if (group.run.report.attempt == 0 && !state.recovering) ChoreRef{state, group, nullptr}.start();
  return group.run.report.attempt > 0 && !group.run.report.is_running();
}

void on_chore_report(State& state, Group& group, const AttemptReport& report) {
  if (auto chore = find_chore(state, group, report.key.role == Role::report, report.key.index)) {
    chore->on_report(report);
  }
}

void on_chore_overdue(State& state, Group& group, const TimerKey& timer) {
  if (auto chore = find_chore(state, group, timer.kind == TimerKind::report, timer.index)) {
    chore->on_overdue();
  }
}

void find_chores(State& state, Group& group, bool rebooted) {
  for (auto& [id, resource] : group.resources) ChoreRef{state, group, &resource}.find(rebooted);
  ChoreRef{state, group, nullptr}.find(rebooted);
}

}  // namespace tether::core

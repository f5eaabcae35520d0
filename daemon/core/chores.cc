#include "daemon/core/chores.h"

#include "common/units.h"
#include "daemon/core/program.h"
#include "daemon/core/readiness.h"
#include "daemon/core/resources.h"
#include "daemon/core/stacks.h"
#include "daemon/core/stopping.h"

namespace tether::core {
namespace {

class ChoreRef {
 public:
  ChoreRef(State& state, Group& group, Role role, std::uint64_t index)
      : state_(state), group_(group), role_(role), index_(index), chore_(locate()) {}

  void start() {
    const Time deadline = role_ == Role::probe ? Time::max() : state_.now.time + time_limit();
    chore_ = {.attempt = chore_.attempt + 1, .deadline = deadline};
    state_.effects.emplace_back(Launch{key(), program()});
    touch();
  }

  void find(bool rebooted) {
    if (!chore_.is_running()) return;
    if (rebooted && (role_ == Role::cleanup || role_ == Role::report)) return start();
    touch();
    if (rebooted) return chore_.deadline.reset();
    state_.effects.emplace_back(
        Launch{key(), role_ == Role::stacks ? std::nullopt : std::optional{program()}, true});
    if (chore_.overdue) kill();
  }

  void on_report(const AttemptReport& report) {
    if (!chore_.is_running() || report.key != key()) return;
    if (report.gone) return finish(error_in(report), report);
    // What it leaves running goes the way of a task's stragglers.
    // Once it names survivors it is killing already, and would answer another order with a report.
    if (report.exit && report.survivors.empty()) kill();
  }

  void call_off() {
    if (chore_.is_running()) kill();
  }

  void cut_short() {
    if (!chore_.is_running()) return;
    if (std::exchange(chore_.overdue, true))
      return finish(too_slow() + ", and cannot be killed", {});
    chore_.deadline = state_.now.time + state_.settings.limits.unkillable_after;
    kill();
    touch();
  }

 private:
  Resource& resource() const { return group_.resources.at(ResourceId{index_}); }
  TaskIndex task() const { return static_cast<TaskIndex>(index_); }
  AttemptKey key() const { return {group_.id(), role_, index_, chore_.attempt}; }

  Chore& locate() const {
    if (role_ == Role::cleanup) return resource().chore;
    if (role_ == Role::probe) return group_.tasks.at(task()).probe;
    return role_ == Role::stacks ? group_.run.stacks : group_.run.report;
  }

  Program program() const {
    if (role_ == Role::cleanup) return cleanup_program(state_.settings, group_, resource());
    if (role_ == Role::probe) return probe_program(state_.settings, group_, task());
    return role_ == Role::stacks ? stacks_program(state_.settings, group_)
                                 : report_program(state_.settings, group_);
  }

  Duration time_limit() const {
    // It keeps to its own limit unless the machine hardly moves.
    if (role_ == Role::stacks) return 3 * kStackTakingTime;
    const Duration most = state_.settings.limits.cleanup_timeout;
    return role_ == Role::cleanup ? std::min(resource().timeout.value_or(most), most) : most;
  }

  void kill() { state_.effects.emplace_back(Stop{key(), kSigKill, false, state_.now.time}); }

  void touch() {
    if (role_ == Role::cleanup) return state_.touch(group_, resource());
    if (role_ == Role::probe) return state_.touch(group_, task());
    state_.touch(group_);
  }

  std::string too_slow() const {
    return "it took more than " + common::format_duration(time_limit());
  }

  std::string error_in(const AttemptReport& report) const {
    if (report.spawn_failure) return report.spawn_failure->message;
    if (report.exit && report.exit->code == 0) return "";
    if (chore_.overdue) return too_slow();
    if (!report.exit) return "its keeper was killed";
    const bool is_ours = role_ != Role::cleanup || resource().kind != ResourceKind::command;
    if (report.last_line.empty()) return describe(*report.exit);
    return is_ours ? report.last_line : describe(*report.exit) + ": " + report.last_line;
  }

  void finish(const std::string& error, const AttemptReport& report) {
    chore_.deadline.reset();
    touch();
    if (role_ == Role::cleanup) return end_resource(state_, group_, resource(), error);
    if (role_ == Role::probe) return on_probe_end(state_, group_, task(), error, report);
    if (role_ == Role::stacks) return on_stacks_taken(state_, group_, error, report.error_lines);
    if (!error.empty()) fail_cleanup(state_, group_, "report.json was not written: " + error);
  }

  State& state_;
  Group& group_;
  Role role_;
  std::uint64_t index_;
  Chore& chore_;
};

template <typename Visit>
void for_each_chore(State& state, Group& group, Visit visit) {
  for (auto& [id, resource] : group.resources)
    visit(ChoreRef{state, group, Role::cleanup, number(id)});
  for (const TaskIndex task : group.active) visit(ChoreRef{state, group, Role::probe, task});
  for (const Role role : {Role::report, Role::stacks}) visit(ChoreRef{state, group, role, 0});
}

}  // namespace

void start_chore(State& state, Group& group, Role role, std::uint64_t index) {
  ChoreRef{state, group, role, index}.start();
}

void cut_short(State& state, Group& group, Role role, std::uint64_t index) {
  ChoreRef{state, group, role, index}.cut_short();
}

void on_chore_report(State& state, Group& group, const AttemptReport& report) {
  const AttemptKey& key = report.key;
  if (key.role == Role::cleanup && !group.resources.contains(ResourceId{key.index})) return;
  ChoreRef{state, group, key.role, key.index}.on_report(report);
}

void call_off_chores(State& state, Group& group) {
  for_each_chore(state, group, [](ChoreRef chore) { chore.call_off(); });
}

void find_chores(State& state, Group& group, bool rebooted) {
  for_each_chore(state, group, [&](ChoreRef chore) { chore.find(rebooted); });
}

}  // namespace tether::core

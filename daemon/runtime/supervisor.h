#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <variant>

#include "daemon/driver/driver.h"
#include "daemon/runtime/config/config.h"
#include "daemon/runtime/history.h"
#include "daemon/runtime/home/layout.h"
#include "daemon/runtime/keepers/keepers.h"
#include "daemon/runtime/loop/watchers.h"
#include "daemon/runtime/members/member_watch.h"
#include "daemon/runtime/members/owners.h"
#include "daemon/runtime/members/rank_search.h"
#include "daemon/runtime/store_thread.h"

namespace tether::runtime {

// `group`, if the caller may use it. Throws core::Refusal.
const core::Group& checked(const core::Group& group, const Caller& caller);

// Connects the driver, and so the core, to the real loop, store and keepers, and to the calls that
// wait for news.
class Supervisor : private driver::Host {
 public:
  // Opens the store. Throws if it cannot be used.
  Supervisor(Loop& loop, const Layout& layout, const Config& config);

  // Takes over from the last daemon. No request may come before `done`.
  void recover(Action done);

  // Applies all of `config` that can change while the daemon runs.
  void reconfigure(const Config& config);

  // Throws core::Refusal for a request that cannot be met.
  core::Answer step(core::Event event) { return driver_.step(std::move(event)); }

  // The group comes after those in `after`. `done` gets its id once that is stored. A request that
  // was met before gets its id again.
  using OnSubmitted = std::function<void(core::GroupId)>;
  void submit(Call& call, core::Submit request, std::vector<core::Target> after, OnSubmitted done);

  // Finds a group, live or ended, that the caller may use. The reference is good only until `use`
  // returns.
  void with_group(Call& call, core::Target target,
                  const std::function<void(const core::Group&)>& use);
  // The same for a caller that needs only some tasks, or none. A large batch is then read in part,
  // and `end` is as in LoadedGroup.
  using UseTasks = std::function<void(const core::Group&, core::TaskIndex end)>;
  void with_tasks(Call& call, core::Target target, const TaskChoice& choice, const UseTasks& use);
  void with_run(Call& call, core::Target target,
                const std::function<void(const core::GroupRun&)>& use);

  // For a group that has not ended: `on_change` is called when its state changes, or the state or
  // the output of one of its tasks. The group is not pruned meanwhile.
  void watch(Call& call, core::GroupId id,
             std::function<void(const core::Group&, std::optional<core::TaskIndex>)> on_change);
  // Each is called for the effect of that name.
  Hold watch_notices(core::GroupId id, std::function<void(std::string)> on_notice) {
    return notices_.add(id, std::move(on_notice));
  }
  Hold watch_member(core::MemberId id, Action on_member_changed) {
    return members_.add(id, std::move(on_member_changed));
  }
  Hold watch_lock(core::LockId id, std::function<void(std::uint64_t fence)> on_lock_settled) {
    return locks_.add(id, std::move(on_lock_settled));
  }
  Hold watch_etcd_requests(std::function<void(const core::EtcdRequest*)> on_request) {
    return etcd_requests_.add({}, std::move(on_request));
  }
  bool is_lock_watched(core::LockId id) const { return locks_.has(id); }
  // `on_end` is called when a group has ended, before that is committed.
  Hold watch_ends(std::function<void(const core::Group*)> on_end) {
    return ends_.add({}, std::move(on_end));
  }
  Hold watch_stuck(std::function<void(const core::Group*)> on_found_stuck) {
    return stuck_.add({}, std::move(on_found_stuck));
  }
  // `on_report` gets the reports of hooks, which the core knows nothing of.
  Hold watch_hooks(std::function<void(const core::AttemptReport*)> on_report) {
    return hooks_.add({}, std::move(on_report));
  }
  // The same for Role::profile.
  Hold watch_profiles(std::function<void(const core::AttemptReport*)> on_report) {
    return profiles_.add({}, std::move(on_report));
  }
  // `on_commit` is called after each commit, when ended groups have left the core.
  Hold watch_commits(Action on_commit);
  // `on_step` is called after each step.
  Hold watch_steps(Action on_step);

  // A group's output has been delivered to its owner, who need no longer be waited for.
  void forget_owner(core::GroupId id);
  Hold attend_as_owner(core::GroupId id) { return owners_.attend(id); }
  // The notices that a group's owner has missed. `reading` is its result of watch_notices().
  std::vector<std::string> take_missed_notices(core::GroupId id, const Hold& reading) {
    return owners_.take_notices(id, reading);
  }

  Loop& loop() { return loop_; }
  const Layout& layout() const { return layout_; }
  const core::Core& core() const { return driver_.core(); }
  driver::Journal& journal() { return driver_.journal(); }
  StoreThread& store() { return store_; }
  History& history() { return history_; }
  Keepers& keepers() { return keepers_; }
  MemberWatch& member_watch() { return member_watch_; }
  const diagnosis::Diagnoser& diagnoser() const { return diagnoser_; }
  Workers& file_workers() { return file_workers_; }

 private:
  core::Now now() override { return runtime::now(); }
  void post(Action action) override { loop_.post(std::move(action)); }
  void start_timer(Timer timer, core::Time at, Action action) override {
    timers_[core::number(timer)].start(at, std::move(action));
  }
  void cancel_timer(Timer timer) override { timers_[core::number(timer)].cancel(); }
  void commit(const core::Changes& batch, OnCommitted done) override {
    store_.commit(batch, std::move(done));
  }
  void prepare(core::Launch launch) override { keepers_.prepare(std::move(launch)); }
  void go_ahead(const core::AttemptKey& key) override { keepers_.go_ahead(key); }
  void try_rmdir(const core::AttemptKey& key, const std::string& folder, Action otherwise) override;
  void perform(const core::Effect& effect) override;
  void after_step(const std::vector<core::Effect>& /*effects*/) override { steps_.tell({}); }
  void on_archived(const core::Group& group) override;
  void on_submission_failed(core::GroupId id, const core::Refusal& error) override;
  void on_stored() override;

  // One for each effect. The driver keeps the first three to itself.
  void carry_out(const core::Launch& /*launch*/) {}
  void carry_out(const core::ConfirmPort& /*confirm*/) {}
  void carry_out(const core::ConfirmRevision& /*confirm*/) {}
  void carry_out(const core::Stop& stop) { keepers_.stop(stop); }
  void carry_out(const core::KillUnlessRenewed& order) {
    keepers_.kill_unless_renewed(order.key, order.at);
  }
  void carry_out(const core::SendSignal& signal) { keepers_.signal(signal); }
  void carry_out(const core::SetPaused& pause) { keepers_.set_paused(pause.key, pause.paused); }
  void carry_out(const core::ReleaseOutput& release) {
    keepers_.acknowledge(release.key, UINT64_MAX);
  }
  void carry_out(const core::WatchMember& watch) { member_watch_.watch(watch); }
  void carry_out(const core::EtcdRequest& request) { etcd_requests_.tell({}, &request); }
  void carry_out(const core::Changed& changed) { groups_.tell(changed.group, changed.task); }
  void carry_out(const core::LockSettled& settled) { locks_.tell(settled.id, settled.fence); }
  void carry_out(const core::FindRanks& search) { rank_search_.start(search); }
  void carry_out(const core::WatchOwner& watch);
  void carry_out(const core::AllocatePorts& request);
  void carry_out(const core::ReadMemory& request);
  void carry_out(const core::Poll& poll);
  void carry_out(const core::ReadGuards& read);
  void carry_out(const core::Ended& ended);
  void carry_out(const core::FoundStuck& found);
  void carry_out(const core::Notice& notice);
  void carry_out(const core::MemberChanged& changed);

  struct Submission {
    core::Submit request;
    std::vector<core::Target> after;  // Those that have not been found among the ended groups.
    OnSubmitted done;
  };
  void admit(Call& call, const std::shared_ptr<Submission>& submission);

  void on_report(core::AttemptReport report);

  Loop& loop_;
  Layout layout_;
  Cgroups cgroups_;
  std::array<runtime::Timer, 3> timers_;  // By driver::Host::Timer.
  driver::Driver driver_;
  StoreThread store_;  // After the driver, whose batch its thread may be reading.
  diagnosis::Diagnoser diagnoser_;
  Keepers keepers_;
  MemberWatch member_watch_;
  History history_;
  Owners owners_;
  RankSearch rank_search_;
  // Those who wait for a submission learn here why it is not in the core any more.
  Watchers<core::GroupId, core::Refusal> submissions_;
  Watchers<core::GroupId, std::optional<core::TaskIndex>> groups_;
  Watchers<core::GroupId, std::string> notices_;
  Watchers<core::MemberId> members_;
  Watchers<core::LockId, std::uint64_t> locks_;
  Watchers<std::monostate, const core::Group*> ends_;
  Watchers<std::monostate, const core::Group*> stuck_;
  Watchers<std::monostate, const core::AttemptReport*> hooks_;
  Watchers<std::monostate, const core::AttemptReport*> profiles_;
  Watchers<std::monostate, const core::EtcdRequest*> etcd_requests_;
  Watchers<std::monostate> commits_;
  Watchers<std::monostate> steps_;
  Workers file_workers_{2};
};

}  // namespace tether::runtime

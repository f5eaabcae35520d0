// One life of a daemon: the real driver and core, hosted by a model of daemon/runtime. Any call may
// throw Crash.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "daemon/driver/driver.h"
#include "tests/sim/invariants.h"
#include "tests/sim/machine.h"

namespace tether::sim {

class Daemon : private driver::Host {
 public:
  Daemon(Machine& machine, Invariants& invariants);

  void recover();
  // No request may come before.
  bool is_serving() const { return !driver_.is_recovering(); }

  // `done` is called once the request is stored. A refused one gets no answer.
  void submit(const core::Submit& request, const std::function<void(core::GroupId)>& done);
  void request(
      core::Event request, Action done = [] {});

  const core::Core& core() const { return driver_.core(); }

 private:
  // The daemon's side of a keeper.
  struct Link {
    core::Launch launch;
    bool sent = false;
    bool heard = false;
    std::map<std::size_t, Command> orders;  // The last of each kind, until it is heard.
  };

  // Unless the daemon has died by then.
  void later(Duration delay, Action action);
  Action while_alive(Action action);
  void crash_point(std::string_view where) { world_.crash_point(where, machine_.number); }
  std::optional<core::Answer> try_step(core::Event request);

  core::Now now() override { return world_.now(); }
  void post(Action action) override { later(0s, std::move(action)); }
  void start_timer(Timer timer, core::Time at, Action action) override;
  void cancel_timer(Timer timer) override { ++timer_starts_[core::number(timer)]; }
  void commit(const core::Changes& batch, OnCommitted done) override;
  void prepare(core::Launch launch) override;
  void go_ahead(const core::AttemptKey& key) override;
  void try_rmdir(const core::AttemptKey& key, const std::string& folder, Action otherwise) override;
  void perform(const core::Effect& effect) override;
  void before_step(const core::Event& event) override;
  void after_step(const std::vector<core::Effect>& effects) override;
  void on_submission_failed(core::GroupId id, const core::Refusal& error) override;

  // One for each core::Effect.
  void carry_out(const core::Stop& stop);
  void carry_out(const core::KillUnlessRenewed& renewal) { order(renewal.key, renewal); }
  void carry_out(const core::SendSignal& signal) { order(signal.key, signal); }
  void carry_out(const core::SetPaused& pause) { order(pause.key, pause); }
  void carry_out(const core::WatchOwner& watch);
  void carry_out(const core::AllocatePorts& request);
  void carry_out(const core::ReadMemory& request);
  void carry_out(const core::Poll& poll);
  void carry_out(const core::FindRanks& search);
  void carry_out(const core::WatchMember& watch);
  void carry_out(const core::LockSettled& settled);
  void carry_out(const core::EtcdRequest& request);
  // The driver keeps these to itself.
  void carry_out(const core::Launch& /*launch*/) {}
  void carry_out(const core::ConfirmPort& /*confirm*/) {}
  void carry_out(const core::ConfirmRevision& /*confirm*/) {}
  // The workload has no output and no stall guards, and none of its clients waits for news.
  void carry_out(const core::ReleaseOutput& /*release*/) {}
  void carry_out(const core::ReadGuards& /*read*/) {}
  void carry_out(const core::Changed& /*changed*/) {}
  void carry_out(const core::Ended& /*ended*/) {}
  void carry_out(const core::FoundStuck& /*found*/) { world_.count("stuck"); }
  void carry_out(const core::Notice& /*notice*/) {}
  void carry_out(const core::MemberChanged& /*changed*/) {}
  void watch_process(int pid, core::Event death);

  void order(const core::AttemptKey& key, const Command& command);
  void receive(const core::AttemptReport& report);
  void end_link(core::AttemptReport report);

  Machine& machine_;
  World& world_;
  Invariants& invariants_;
  driver::Driver driver_;
  std::shared_ptr<Connection::element_type> connection_;
  std::array<std::uint64_t, 3> timer_starts_{};  // Only a timer's latest start counts.
  std::map<core::AttemptKey, Link> links_;
  std::map<core::GroupId, std::shared_ptr<Etcd::Session>> sessions_;
  Lane to_store_;
  Lane from_store_;
  std::set<core::GroupId> failed_submissions_;
};

}  // namespace tether::sim

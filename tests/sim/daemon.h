// One life of a daemon: the real core, in a model of daemon/runtime. The names are those of
// Supervisor, Journal and Keepers there, and so are the rules. Any call may throw Crash.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "daemon/core/core.h"
#include "tests/sim/invariants.h"
#include "tests/sim/machine.h"

namespace tether::sim {

class Daemon {
 public:
  Daemon(Machine& machine, Invariants& invariants);

  void recover();
  // No request may come before.
  bool is_serving() const { return !recovery_; }

  // `done` is called once the request is stored. A refused one gets no answer.
  void submit(const core::Submit& request, const std::function<void(core::GroupId)>& done);
  void request(
      core::Event request, Action done = [] {});

  const core::Core& core() const { return core_; }

 private:
  struct Link {
    core::Launch launch;
    bool sent = false;
    bool heard = false;
    std::map<std::size_t, Command> orders;  // The last of each kind, until it is heard.
  };
  struct Waiting {
    std::vector<Action> tried;
    std::vector<Action> stored;
  };
  struct Recovery {
    std::set<core::AttemptKey> unheard;
    std::map<core::AttemptKey, core::AttemptReport> reports;
  };

  // Unless the daemon has died by then.
  void later(Duration delay, Action action);
  Action while_alive(Action action);

  core::Answer step(core::Event event);
  std::optional<core::Answer> try_step(core::Event request);
  void finish_recovery();
  void on_report(const core::AttemptReport& report);

  // One for each core::Effect.
  void perform(core::Launch& launch);
  void perform(const core::Stop& stop);
  void perform(const core::SendSignal& signal) { order(signal.key, signal); }
  void perform(const core::SetPaused& pause) { order(pause.key, pause); }
  void perform(const core::ReleaseOutput& /*release*/) {}
  void perform(const core::WatchOwner& watch);
  void perform(const core::AllocatePorts& request);
  void perform(const core::Poll& poll);
  void perform(const core::WatchMember& watch);
  void perform(const core::LockSettled& settled);
  // The workload has no stall guards and one node, and none of its clients waits for news.
  void perform(const core::ReadGuards& /*read*/) {}
  void perform(const core::EtcdRequest& /*request*/) {}
  void perform(const core::ConfirmPort& /*confirm*/) {}
  void perform(const core::Changed& /*changed*/) {}
  void perform(const core::Ended& /*ended*/) {}
  void perform(const core::Notice& /*notice*/) {}
  void perform(const core::MemberChanged& /*changed*/) {}
  void watch_process(int pid, core::Event death);

  void go_ahead(const core::AttemptKey& key);
  void order(const core::AttemptKey& key, const Command& command);
  void receive(const core::AttemptReport& report);
  void end_link(core::AttemptReport report);

  void commit_soon();
  void wait_for_next(std::vector<Action>& waiting, Action action);
  void when_tried(Action action);
  void when_stored(Action action);
  void commit();
  void on_committed(bool stored);
  void on_tried(bool stored);

  Machine& machine_;
  World& world_;
  Invariants& invariants_;
  core::Core core_;
  std::shared_ptr<Connection::element_type> connection_;
  std::optional<Recovery> recovery_;
  std::optional<core::Time> tick_;
  std::map<core::AttemptKey, Link> links_;

  Lane to_store_;
  Lane from_store_;
  bool posted_ = false;
  bool is_delayed_ = false;
  bool has_failed_ = false;
  bool busy_ = false;
  core::Changes batch_;
  Waiting for_batch_;
  Waiting for_next_;
  std::set<core::GroupId> failed_submissions_;
};

}  // namespace tether::sim

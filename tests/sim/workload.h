// What clients ask for, at random.
#pragma once

#include <memory>
#include <optional>

#include "tests/sim/daemon.h"

namespace tether::sim {

class Workload {
 public:
  Workload(Machine& machine, Invariants& invariants, const std::unique_ptr<Daemon>& daemon)
      : machine_(machine),
        world_(machine.world),
        chance_(machine.world.chance),
        invariants_(invariants),
        daemon_(daemon) {}

  // One client does one thing, if a daemon is there to take it.
  void move();
  // Undoes what would keep a group from ever ending.
  void let_all_end();

 private:
  bool is_served() const { return daemon_ && daemon_->is_serving(); }
  core::TaskSpec new_task(std::string name);
  std::string some_task(const core::Group& group);
  std::optional<Duration> some_timeout();

  void submit();
  void send(const core::Submit& request);
  void add_task(const core::Group& group);
  void add_items(core::GroupId id, std::uint64_t offset, std::uint32_t calls_left);
  void interrupt(const core::Group& group);
  void signal(const core::Group& group);
  void pause(const core::Group& group);
  void kill_owner(const core::Group& group);
  void restart(const core::Group& group);
  void apply(const core::Group& group);
  void scale(const core::Group& group);
  std::vector<core::TaskSpec> edited_tasks(const core::Group& group);
  void revise(core::GroupId id, core::Event request, const char* situation);
  void add_resource(const core::Group& group);
  void add_callback(core::GroupId id);
  void set_queue(const core::Group& group);
  void join(const core::Group& group);
  void use_locks(const core::Group& group);
  void shut_down(const core::Group& group);
  void kill(int pid);
  void elaborate(core::Submit& request);

  Machine& machine_;
  World& world_;
  Chance& chance_;
  Invariants& invariants_;
  const std::unique_ptr<Daemon>& daemon_;
  int requests_ = 0;
  // The other runs keep to plain groups, whose causes can be checked exactly.
  const bool is_elaborate_ = chance_.one_in(2);
  std::vector<int> members_;  // Their pids.
};

}  // namespace tether::sim

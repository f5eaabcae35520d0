// A model of daemon/keeper and of the processes under it. They outlive each daemon, and they are
// the truth with which the core's account is compared.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "daemon/core/model/effects.h"
#include "daemon/core/model/events.h"
#include "tests/sim/world.h"

namespace tether::sim {

// It expires when its daemon dies.
using Connection = std::weak_ptr<std::function<void(const core::AttemptReport&)>>;
using Command =
    std::variant<core::Stop, core::KillUnlessRenewed, core::SetPaused, core::SendSignal>;

struct Attempt {
  core::AttemptReport record;
  bool claimed = false;
  int runs = 0;
  bool first_alive = false;
  bool leftover_alive = false;
  bool unkillable = false;  // SIGKILL takes longer than the core waits.

  std::vector<std::string> environment;
  Duration grace{};
  std::optional<core::Time> kill_at;
  std::optional<core::Time> renewed_until;
  bool paused = false;
  Action when_resumed;
  Connection daemon;
  Lane commands;
  Lane reports;

  bool is_alive() const { return first_alive || leftover_alive; }
};

class Keepers {
 public:
  explicit Keepers(World& world) : world_(world) {}

  // What a daemon sends arrives later, and in order.
  void send(core::Launch launch, const Connection& daemon);
  void send(const core::AttemptKey& key, const Command& command);

  void on_daemon_died();
  void kill_keeper(const core::AttemptKey& key);
  // Every process dies and, at worst, no record had reached the disk.
  void lose_power();

  const std::map<core::AttemptKey, Attempt>& attempts() const { return attempts_; }
  // An empty one, if no keeper has heard of it.
  const Attempt& attempt(const core::AttemptKey& key) const;
  std::vector<core::AttemptKey> alive() const;
  std::uint64_t highest_group() const { return highest_group_; }

 private:
  void later(Duration delay, Action action);
  void claim(Attempt& attempt, const core::Launch& launch);
  void start(Attempt& attempt, const core::Program& program);
  void sample(Attempt& attempt, int rounds);
  void change_files(Attempt& attempt, int bursts);
  void obey(Attempt& attempt, const core::Stop& stop);
  void obey(Attempt& attempt, const core::KillUnlessRenewed& renewal);
  void obey(Attempt& attempt, const core::SetPaused& pause);
  void obey(Attempt& attempt, const core::SendSignal& signal);
  void ask_to_stop(Attempt& attempt, int signal);
  void kill(Attempt& attempt);
  void end_first(Attempt& attempt, core::Exit exit);
  void end_leftover(Attempt& attempt);
  void stop_leftovers_if_alone(Attempt& attempt);
  void report(Attempt& attempt);

  World& world_;
  std::map<core::AttemptKey, Attempt> attempts_;
  std::uint64_t highest_group_ = 0;
  int last_pid_ = 100;
};

}  // namespace tether::sim

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/fd.h"
#include "daemon/runtime/supervisor.h"

namespace tether::runtime {

// Decides when the daemon exits, and whether its warden starts another if it dies.
class Lifetime {
 public:
  struct Options {
    // For a daemon that a client started.
    std::optional<core::Duration> idle_exit;
    common::Fd warden;
    // For a private daemon: it exits when this process has.
    std::optional<core::ProcessId> owner;
  };

  // `on_exit` is called once, when it is time to exit.
  Lifetime(Supervisor& supervisor, Options options, Action on_exit);

  // The daemon is not idle while one of these is held.
  Hold hold_busy();
  // A daemon that is stopping waits up to three seconds while one of these is held, as for a client
  // that is reading logs or for an `on_end` command.
  Hold hold_reading();

  // Begins to exit. `done`, if given, is called just before `on_exit`. Without `keep_tasks` all
  // groups are interrupted and waited for.
  void stop(bool keep_tasks, Action done = nullptr);

  void set_idle_exit(core::Duration idle_exit);

  bool is_on_demand() const { return options_.idle_exit.has_value(); }

 private:
  enum class Phase { serving, interrupting, draining, over };

  void review();
  void tell_warden(bool needed);
  void exit();

  Supervisor& supervisor_;
  Options options_;
  Action on_exit_;
  Phase phase_ = Phase::serving;
  std::vector<Action> waiting_;
  std::size_t busy_ = 0;
  std::size_t reading_ = 0;
  core::Time drain_until_;
  bool needed_ = true;
  Timer timer_;
  Hold steps_;
  Hold owner_;
};

}  // namespace tether::runtime

#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>

#include "common/diagnosis/diagnoser.h"
#include "daemon/core/model/effects.h"
#include "daemon/core/model/events.h"
#include "daemon/runtime/home/layout.h"
#include "daemon/runtime/keepers/key_queue.h"
#include "daemon/runtime/keepers/spawner_link.h"
#include "daemon/runtime/loop/call.h"
#include "daemon/runtime/loop/watchers.h"

namespace tether::keeper {
class Command;
}

namespace tether::runtime {

struct LogSize {
  core::AttemptKey key;
  std::uint64_t disk_bytes = 0;
  bool is_final = false;  // The attempt is gone.
};

// The connections to the keepers of all attempts that are not gone. What is asked of an attempt is
// remembered, and said again on each new connection. Asking anything of one that is gone does
// nothing.
class Keepers {
 public:
  // Never called from inside one of the methods below.
  using OnReport = std::function<void(core::AttemptReport)>;

  Keepers(Loop& loop, Layout layout, const Cgroups& cgroups, const std::string& program_folder,
          std::uint64_t log_limit, const diagnosis::Diagnoser& diagnoser, OnReport on_report);
  ~Keepers();

  std::uint64_t log_limit() const { return log_limit_; }
  void set_log_limit(std::uint64_t limit) { log_limit_ = limit; }

  // A launch is prepared at once, so that it can take orders, and goes ahead when it is stored.
  void prepare(core::Launch launch);
  void go_ahead(const core::AttemptKey& key);
  // Ends a prepared launch as if its command had run and succeeded.
  void skip(const core::AttemptKey& key);

  void stop(const core::Stop& stop);
  // Finds and stops an attempt that the core does not know, and passes none of its reports on.
  // `until_gone` is held until the attempt has ended.
  void stop_unknown(const core::Stop& order, Hold until_gone);
  // Kills every task at once. Clean-ups and the other helpers go on.
  void kill_tasks();
  void signal(const core::SendSignal& signal);
  void kill_unless_renewed(const core::AttemptKey& key, core::Time at);
  void set_paused(const core::AttemptKey& key, bool paused);
  void resize(const core::AttemptKey& key, core::TerminalSize size);
  void acknowledge(const core::AttemptKey& key, std::uint64_t delivered);
  void limit_log(const core::AttemptKey& key, std::uint64_t limit);

  // Asks for a report as soon as there is more output than the last one told of.
  void watch_output(const core::AttemptKey& key);

  // `done` is told whether the task's input is closed. An earlier write is given up for this one.
  void write_input(const core::AttemptKey& key, std::uint64_t offset, std::string data, bool close,
                   std::function<void(bool closed)> done);
  // The keys wait their turn for as long as the result is held.
  Hold write_keys(const core::AttemptKey& key, Keys keys);

  // Calls `done` when the keepers of the group's tasks, or of one, have done all that they were
  // asked and have reported, or after three seconds.
  void catch_up(core::GroupId group, std::optional<core::TaskIndex> task, Action done);

  // `on_size` is called each time that a keeper's report has been passed on.
  Hold watch_logs(std::function<void(LogSize)> on_size) {
    return logs_.add({}, std::move(on_size));
  }

  bool has(const core::AttemptKey& key) const { return links_.contains(key); }

  // An ancestor of all that is launched from now on. 0 if there is none.
  int spawner_pid() { return spawner_.pid(); }

 private:
  struct Line;
  struct Link;

  Link* find(const core::AttemptKey& key);
  void order(const core::AttemptKey& key, const keeper::Command& command);
  void connect_queued();
  bool connect(Link& link);
  void fork_early();
  void drop_spares_soon();
  void keep_spare(core::GroupId group, std::unique_ptr<Line> line);
  std::unique_ptr<Line> take_spare(const core::Launch& launch);
  void flush(Link& link);
  void receive(const core::AttemptKey& key);
  void on_broken(Link& link, const std::string& reason, bool reached_keeper);
  void end(const core::AttemptKey& key, core::AttemptReport report);

  Loop& loop_;
  Layout layout_;
  const Cgroups& cgroups_;
  std::uint64_t log_limit_;
  const diagnosis::Diagnoser& diagnoser_;
  OnReport on_report_;
  SpawnerLink spawner_;
  std::map<core::AttemptKey, std::unique_ptr<Link>> links_;
  std::deque<core::AttemptKey> queued_;  // They wait for room on the connection to the spawner.
  // Keepers that wait for the next item of their batch, until `spare_timeout_`.
  std::multimap<core::GroupId, std::unique_ptr<Line>> spares_;
  // A keeper that was forked while a launch waited for its commit. It goes then too.
  std::unique_ptr<Line> early_;
  Timer spare_timeout_;
  Watchers<std::monostate, LogSize> logs_;
  std::uint64_t last_query_ = 0;
};

}  // namespace tether::runtime

// What all parts of the core share: the settings and the time coming in, and the effects, timers
// and unsaved changes going out.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/core/context/timers.h"
#include "daemon/core/model/changes.h"
#include "daemon/core/model/effects.h"
#include "daemon/core/model/settings.h"

namespace tether::core {

// Which of a group's rows the store does not have yet. Its GroupRun is always among them.
struct Unsaved {
  bool spec = false;
  bool revised_spec = false;
  std::set<std::size_t> task_specs;
  std::set<TaskIndex> tasks;
  std::set<ResourceId> resources;
  std::vector<AddedItems> items;
};

class Context {
 public:
  explicit Context(Settings settings) : settings_(std::move(settings)) {}

  const Settings& settings() const { return settings_; }
  Time time() const { return now_.time; }
  WallTime wall() const { return now_.wall; }
  // While a new daemon learns what happened without it, nothing new is started.
  bool is_recovering() const { return is_recovering_; }

  void emit(Effect effect) { effects_.push_back(std::move(effect)); }
  // Tells a person who watches the group.
  void notice(const Group& group, std::string text) { emit(Notice{group.id(), std::move(text)}); }
  // Adds an event to the history that users see.
  void log(const Group& group, std::string type, std::string message = "");
  void log(const Group& group, std::optional<TaskIndex> task, std::string type,
           std::string message = "");

  // Sets the timer, moves it, or cancels it.
  void set_timer(TimerKey key, std::optional<Time> at) { timers_.set(key, at); }
  // The same, but for one that is late only if the daemon was held up. So it is never moved into
  // the past, nor from the past to now.
  void set_deadline(TimerKey key, std::optional<Time> at) {
    timers_.set(key, at && *at <= time() ? least(timers_.find(key), std::optional{time()}) : at);
  }
  void cancel_timers(GroupId group) { timers_.cancel_all(group); }

  // Has the group looked at again before the step ends, since it may now be able to move on.
  void revisit(const Group& group) { to_revisit_.insert(group.id()); }
  // To be called after a change. A group that is saved is revisited too.
  Unsaved& save(const Group& group);
  void save(MemberId member) { unsaved_members_.insert(member); }
  void save_queue(const std::string& name, std::optional<QueueSettings> settings) {
    changes_.queues[name] = settings;
  }
  // The changes so far must survive a loss of power.
  void require_sync() { changes_.needs_sync = true; }

 private:
  // It begins and ends each step, and takes what the parts have put here.
  friend class Router;

  Settings settings_;
  Now now_;
  bool is_recovering_ = false;
  std::vector<Effect> effects_;
  Timers timers_;
  std::set<GroupId> to_revisit_;
  std::map<GroupId, Unsaved> unsaved_groups_;
  std::set<MemberId> unsaved_members_;
  Changes changes_;  // All but `groups` and `members`, which are made from the two above.
};

}  // namespace tether::core

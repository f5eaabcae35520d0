#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "daemon/core/model/types.h"

namespace tether::core {

enum class TimerKind : std::uint8_t {
  start,
  group_timeout,
  stall,
  settle,
  outsiders,
  sampler_start,
  memory,
  stuck,
  meeting,     // For the other nodes to come and, once they have, for the lease.
  more_nodes,  // For more nodes to start or restart with, or for the tasks of lost ones to end.
  // `index` is the task's.
  task_timeout,
  unkillable,
  heartbeat,
  readiness,
  restart,
  // `index` is the member's id. A lease belongs to no group.
  guards,
  lease,
  // `index` is as in the helper job's AttemptKey.
  cleanup,
  report,
  probe,
  stacks,
  etcd,
  sampler,
  watcher,
  watcher_retry,
};

struct TimerKey {
  GroupId group{};
  TimerKind kind = TimerKind::group_timeout;
  std::uint64_t index = 0;

  auto operator<=>(const TimerKey&) const = default;
};

// Every deadline that the core has, in one queue. None is stored: a new daemon works each out again
// from the state of the groups.
class Timers {
 public:
  struct Due {
    Time at;
    TimerKey key;

    auto operator<=>(const Due&) const = default;
  };

  // Sets the timer, moves it, or cancels it.
  void set(TimerKey key, std::optional<Time> at);
  void cancel_all(GroupId group);
  std::optional<Time> find(TimerKey key) const;

  std::optional<Time> earliest() const;
  std::optional<Due> take_due(Time until);

 private:
  std::set<Due> queue_;
  std::map<TimerKey, Time> times_;
};

}  // namespace tether::core

// Decides from samples whether ranks make progress, and for how long none has. Pure: tether-sampler
// runs it beside the ranks, so that it goes on while there is no daemon.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "daemon/core/model/stacks.h"
#include "daemon/core/stuck/sample.h"

namespace tether::core {

// How long ranks must stand still to be stuck, once they have come through a wait of `longest`.
Duration learned_wait(Duration least, Duration longest);

// Whether the thread wanted a CPU for a good part of the sample's span.
bool is_busy(const Effort& effort, const Sample& sample);

// Whether the sample shows progress, whatever came before it and whatever it lacks.
bool proves_progress(const Sample& sample);

class Progress {
 public:
  struct Settings {
    Duration least_wait{};
    Duration longest_wait{};
    bool needs_no_waiter = false;  // As for explain().
  };

  Progress(Settings settings, Time start) : settings_(settings), moved_at_(start) {}

  // Returns whether the rank has moved since its last sample.
  bool add(const std::string& name, const Sample& sample, Time now);
  // These are all the ranks that there are now. To start or to end is to move.
  void set_ranks(const std::vector<std::string>& names, Time now);
  // The time until now does not count, as after a freeze of the machine.
  void start_afresh(Time now);

  Time moved_at() const { return moved_at_; }
  Duration wait() const { return learned_wait(settings_.least_wait, settings_.longest_wait); }
  // It has ranks once none has moved for long enough.
  Standstill standstill(Time now) const;

 private:
  // What a rank has shown since the group last moved.
  struct Stillness {
    std::optional<Time> first_seen;
    std::optional<Sight> sight;
    Activity activity = Activity::blocked;
    std::uint64_t wakes = 0;
  };
  struct Rank {
    Stillness still;
    std::set<std::uint64_t> places;  // Where it has been since it last did more than change places.
  };

  static bool has_moved(Rank& rank, const Sample& sample);
  std::vector<StillRanks> still_ranks() const;
  void note_movement(Time now);

  Settings settings_;
  Time moved_at_;
  Time seen_still_at_;
  std::vector<std::string> order_;
  std::map<std::string, Rank> ranks_;
};

}  // namespace tether::core

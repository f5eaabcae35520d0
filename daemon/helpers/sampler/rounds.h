#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/core/stuck/progress.h"
#include "daemon/helpers/sampler/rank.h"

namespace tether::sampler {

// Decides which ranks to sample, and when. One rank that moves is enough to show that the group is
// not stuck, so while all is well, only the one that last moved is sampled.
class Rounds {
 public:
  struct Task {
    stacks::Subject subject;
    bool needs_launcher = false;  // Only the ranks in it count, and not the task as a whole.
  };

  Rounds(std::vector<Task> tasks, core::Progress::Settings settings, core::Time now)
      : tasks_(std::move(tasks)), settings_(settings), progress_(settings, now) {}

  // False once all the tasks have ended.
  bool take_round(core::Time now);
  core::Standstill standstill(core::Time now) const { return progress_.standstill(now); }
  // How long to wait after a round that has used this much CPU time.
  core::Duration pause_after(core::Duration used, core::Time now) const;
  void start_afresh(core::Time now);

 private:
  bool list_ranks(core::Time now);
  bool moves(const std::string& name, const Rank::Round& round);
  void sample_all(const Rank::Round& round);

  std::vector<Task> tasks_;
  core::Progress::Settings settings_;
  core::Progress progress_;
  FrameReader frames_;
  std::vector<stacks::Part> parts_;
  std::map<std::string, Rank> ranks_;
  std::string last_moved_;
  int still_rounds_ = 0;  // In a row.
};

}  // namespace tether::sampler

#pragma once

#include <deque>
#include <optional>

#include "daemon/helpers/sampler/counters.h"
#include "daemon/helpers/sampler/frames.h"

namespace tether::sampler {

// Takes the samples of one rank. Each goes from the cheapest reading to the dearest, and ends with
// the first that shows progress: the leading thread's counters, its native frames, the counters of
// all the rank's processes, and last the Python frames.
class Rank {
 public:
  struct Round {
    core::Time now;
    core::Duration still_for{};  // For all that is known, no rank has moved in this time.
    bool wants_summary = false;  // The standstill may soon be told of.
    Channels& channels;
    FrameReader& frames;
  };

  void set_processes(stacks::Part part);
  // The next sample counts from now.
  void begin(const Round& round);
  // Nothing if its leading process has ended.
  std::optional<core::Sample> sample(const Round& round);

 private:
  // What is known of the leading thread from the last time that all its frames were read.
  struct Look {
    core::Time at;
    core::Doing native_doing = core::Doing::other;
    core::Sight sight;
    pid_t thread = 0;
    std::vector<std::string> awaited;
    bool has_summary = false;
    bool is_python = false;
  };

  void add_movement(const Round& round, const std::vector<std::string>& awaited,
                    core::Sample& sample);
  void add_helper(const Round& round, const Totals::Worker& worker, core::Sample& sample);
  bool has_left_collective(const FrameReader::Native& native);
  core::Doing doing(const Round& round, pid_t pid, const stacks::Thread& thread) const;
  void look(const Round& round, const FrameReader::Native& native, core::Doing native_doing);
  std::string summary(const Round& round, stacks::Process leader) const;

  stacks::Part part_;
  os::Process leader_;
  std::optional<core::Time> sampled_at_;
  core::Effort effort_;
  std::optional<Totals> totals_;
  std::optional<Totals::Worker> busiest_;
  std::optional<Look> look_;
  std::deque<std::size_t> collective_states_;  // The latest, while it is in a collective.
};

}  // namespace tether::sampler

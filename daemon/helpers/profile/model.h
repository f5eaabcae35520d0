// What tether-profile gathers. All ranks are sampled at the same moments, which are called ticks.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "daemon/helpers/stacks/model.h"

namespace tether::profile {

using stacks::Clock;
using stacks::Frame;

using StackId = std::uint32_t;
inline constexpr StackId kNoStack = 0;

// Keeps each distinct stack once. Any thread may use it.
class StackTable {
 public:
  StackTable() { add({}); }

  // Frames are innermost first. No frames give kNoStack.
  StackId add(const std::vector<Frame>& frames);
  const std::vector<Frame>& operator[](StackId id) const;

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::string, StackId> ids_;
  std::deque<std::vector<Frame>> stacks_;
};

// What a thread waits on. The later in this list, the surer it is that it waits for another rank.
enum class Wait : std::uint8_t {
  none,        // It runs, sleeps, or waits for a disk, a lock or a process of its own rank.
  outside,     // A socket or a pipe to something on this machine that is no rank.
  channel,     // A socket or a pipe whose other end cannot be found.
  peer,        // A socket or a pipe to another rank.
  collective,  // A call of MPI, NCCL or torch.distributed.
};

// The main thread of a rank, at one tick.
struct Sample {
  std::uint32_t tick = 0;
  std::uint32_t ticks = 1;  // How many it stands for, since a rank may miss the next ones.
  char state = 'R';         // As in proc(5).
  Wait wait = Wait::none;
  StackId native = kNoStack;
  StackId python = kNoStack;
  // Since the last sample: how long the thread ran, and how long it could have but had no CPU.
  Clock::duration ran{};
  Clock::duration starved{};
  // mark_waiting() sets these two. The first is right for this tick. The second is set for as many
  // ticks in all, and agrees with `python`, which was read at a slightly different moment.
  bool is_waiting = false;
  bool is_shown_waiting = false;

  StackId stack() const { return python != kNoStack ? python : native; }
};

struct Rank {
  std::string name;  // "rank.2", or "main:rank.2".
  os::ProcessId process;
  std::string program;          // The name of that process.
  std::vector<Sample> samples;  // In order, and never empty.
};

// The part of the rank's ticks for which `counts` holds.
template <typename Predicate>
double share_of(const Rank& rank, Predicate counts) {
  double all = 0;
  double some = 0;
  for (const Sample& sample : rank.samples) {
    all += sample.ticks;
    if (counts(sample)) some += sample.ticks;
  }
  return some / all;
}

// Ranks that are compared with each other.
using Family = std::vector<Rank*>;

// The replicas of a task are a family, and so are the ranks that its launchers have started. The
// tasks that are in no such family make one more, which comes last.
std::vector<Family> families_of(std::span<Rank> ranks);

}  // namespace tether::profile

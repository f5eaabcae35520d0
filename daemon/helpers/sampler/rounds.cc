#include "daemon/helpers/sampler/rounds.h"

#include <algorithm>

namespace tether::sampler {
namespace {

using core::Duration;
using core::Time;

// After the one rank has stood still for so many rounds, the counters of all are read.
constexpr int kRoundsUntilSuspicion = 2;
constexpr int kRoundsInLeastWait = 20;
// A pause is so many times the CPU time of the round before it.
constexpr int kUsualThrift = 250;
constexpr int kThriftOnSuspicion = 20;

}  // namespace

bool Rounds::list_ranks(Time now) {
  parts_.clear();
  std::erase_if(tasks_, [](const Task& task) { return !os::find_process(task.subject.process); });
  for (const Task& task : tasks_) {
    for (stacks::Part& part : stacks::parts_of(task.subject)) {
      const bool is_wanted = !task.needs_launcher || part.name != task.subject.name;
      const bool has_ended = std::ranges::all_of(part.processes, &os::Process::is_zombie);
      if (is_wanted && !has_ended) parts_.push_back(std::move(part));
    }
  }
  std::vector<std::string> names;
  std::map<std::string, Rank> known = std::exchange(ranks_, {});
  for (const stacks::Part& part : parts_) {
    names.push_back(part.name);
    (ranks_[part.name] = std::move(known[part.name])).set_processes(part);
  }
  progress_.set_ranks(names, now);
  if (!ranks_.contains(last_moved_)) last_moved_ = names.empty() ? "" : names[0];
  return !tasks_.empty();
}

bool Rounds::moves(const std::string& name, const Rank::Round& round) {
  const std::optional<core::Sample> sample = ranks_.at(name).sample(round);
  if (sample && !progress_.add(name, *sample, round.now)) return false;
  if (!sample) progress_.start_afresh(round.now);
  last_moved_ = sample ? name : "";
  still_rounds_ = 0;
  return true;
}

void Rounds::sample_all(const Rank::Round& round) {
  for (const stacks::Part& part : parts_) {
    if (part.name != last_moved_ && moves(part.name, round)) return;
  }
}

bool Rounds::take_round(Time now) {
  if ((last_moved_.empty() || still_rounds_ > 0) && !list_ranks(now)) return false;
  if (last_moved_.empty()) return true;
  Channels channels{parts_};
  const Duration still_for = now - progress_.moved_at();
  const Duration wait = progress_.wait();
  const Rank::Round round{now, still_for, still_for >= wait * 2 / 3, channels, frames_};
  if (moves(last_moved_, round)) return true;
  if (++still_rounds_ == kRoundsUntilSuspicion) {
    // Nothing is known of what the others have done so far, so the standstill counts from here.
    for (auto& [name, rank] : ranks_) rank.begin(round);
    progress_.start_afresh(now);
  } else if (still_rounds_ > kRoundsUntilSuspicion && still_for >= wait / 4) {
    sample_all(round);
  }
  return true;
}

void Rounds::start_afresh(Time now) {
  progress_.start_afresh(now);
  still_rounds_ = 0;
}

Duration Rounds::pause_after(Duration used, Time now) const {
  const Duration least = settings_.least_wait;
  const Duration shortest = least / kRoundsInLeastWait;
  if (!progress_.standstill(now).ranks.empty())
    return std::clamp(used * kUsualThrift, shortest, least / 2);
  if (still_rounds_ == 0) return std::clamp(used * kUsualThrift, shortest, least / 4);
  return std::clamp(used * kThriftOnSuspicion, shortest, least / 10);
}

}  // namespace tether::sampler

#include "daemon/core/stuck/progress.h"

#include <algorithm>

#include "daemon/core/stuck/explanation.h"

namespace tether::core {
namespace {

using namespace std::chrono_literals;

constexpr int kTimesTheLongestWait = 3;

// Each of these is far above what logging, polling or a monitor needs, and far below real work.
constexpr double kBusyShare = 0.15;
constexpr Duration kLongTurn = 2ms;
constexpr double kManyFaults = 200;        // A second.
constexpr double kManyBytes = 64 << 10;    // A second.
constexpr std::uint64_t kLongWrite = 512;  // On average, so longer than a line of a log.
constexpr std::uint64_t kMuchMemory = 1 << 20;

// A taking of stacks can wake a thread twice, so this allows for two takings.
constexpr std::uint64_t kMostIdleWakes = 4;
// A loop that only waits is seen in no more places than this.
constexpr std::size_t kMostPlaces = 4;
constexpr std::size_t kMostPlacesTold = 16;

double seconds_in(Duration duration) { return std::chrono::duration<double>{duration}.count(); }

bool exceeds(std::uint64_t amount, double rate, const Sample& sample) {
  return static_cast<double>(amount) > rate * std::max(seconds_in(sample.span), 1.0);
}

bool is_data(std::uint64_t written, std::uint64_t writes) {
  return written >= 2 * kLongWrite && written > kLongWrite * writes;
}

// On a crowded machine a thread gets less of a CPU, however much it wants.
bool is_much_cpu(Duration used, const Sample& sample) {
  return seconds_in(used) > kBusyShare * seconds_in(sample.span) / std::max(sample.crowding, 1.0);
}

bool waits_for_ranks(const Sight& sight) {
  return sight.doing == Doing::collective || sight.doing == Doing::peer;
}

// For a busy thread. To compute is to work, unless the loop can only be waiting.
bool computes(const Sight& sight) {
  if (sight.doing == Doing::collective || sight.doing == Doing::stopped) return false;
  if (sight.loop == Loop::spins) return false;
  return sight.in_library || (sight.place != 0 && sight.loop != Loop::unknown);
}

// Small amounts count only if the leading thread could be behind them, or waits for whoever is.
bool moves_data(const Sample& sample) {
  const Movement& moved = sample.movement;
  if (exceeds(moved.file_data + moved.socket_bytes, kManyBytes, sample)) return true;
  if (!sample.sight) return false;
  const Doing doing = sample.sight->doing;
  if (doing == Doing::collective || doing == Doing::stopped) return false;
  if (moved.awaited_bytes > 0U) return true;
  if (doing == Doing::peer) return false;
  if (doing == Doing::disk && exceeds(moved.disk_bytes, kManyBytes, sample)) return true;
  if (doing != Doing::helper && sample.leader.running == Duration{}) return false;
  return moved.file_data > 0 || moved.received_unasked > 0 ||
         (moved.file_text > 0 && sample.leader.written > 0) ||
         is_data(moved.written_by_others, moved.writes_by_others) ||
         (moved.new_memory >= kMuchMemory && exceeds(moved.new_memory, kManyBytes, sample)) ||
         is_much_cpu(moved.brief_children, sample);
}

Activity activity_of(const Sample& sample, std::uint64_t wakes) {
  const Sight& sight = *sample.sight;
  if (waits_for_ranks(sight)) return Activity::waits;
  if (sight.doing == Doing::stopped) return Activity::stopped;
  if (sight.doing == Doing::clients) return Activity::serves;
  if (sight.doing == Doing::outside) return Activity::asks;
  if (is_busy(sample.leader, sample)) return Activity::spins;
  if (sight.doing != Doing::sleep) return Activity::blocked;
  return wakes > kMostIdleWakes ? Activity::polls : Activity::sleeps;
}

}  // namespace

Duration learned_wait(Duration least, Duration longest) {
  return std::max(least, kTimesTheLongestWait * longest);
}

bool is_busy(const Effort& effort, const Sample& sample) {
  if (sample.span == Duration{}) return false;
  // A thread that polls on a crowded machine queues a lot too, but its turns are short.
  const bool has_long_turns = effort.running >= kLongTurn * effort.wakes;
  return seconds_in(effort.running) > kBusyShare * seconds_in(sample.span) ||
         (has_long_turns && effort.running + effort.queued > sample.span / 3);
}

bool proves_progress(const Sample& sample) {
  const Effort& leader = sample.leader;
  if (is_data(leader.written, leader.writes) || exceeds(leader.read, 4 * kManyBytes, sample) ||
      (is_busy(leader, sample) && exceeds(leader.faults, kManyFaults, sample)) ||
      sample.movement.has_left_collective || moves_data(sample)) {
    return true;
  }
  if (sample.helper && computes(sample.helper->sight)) return true;
  return sample.sight && is_busy(leader, sample) && computes(*sample.sight);
}

bool Progress::has_moved(Rank& rank, const Sample& sample) {
  if (proves_progress(sample) || sample.sight->doing == Doing::person) {
    rank.places.clear();
    return true;
  }
  const Sight& sight = *sample.sight;
  Stillness& still = rank.still;
  still.wakes += sample.leader.wakes;
  if (sight.doing == Doing::running && !is_busy(sample.leader, sample)) {
    // Either the machine gives it no CPU, or it was caught in the instant between two sleeps.
    return sample.span > Duration{} && sample.leader.running == Duration{};
  }
  const bool is_woken = still.wakes > kMostIdleWakes;
  const bool is_answered = sight.doing == Doing::peer && !sample.movement.awaited_bytes && is_woken;
  const bool is_paced = sight.doing == Doing::sleep && sight.loop == Loop::works && is_woken;
  // What it does and where it is are read a moment apart, so a change of either one counts.
  const bool has_changed_waits =
      still.sight && (waits_for_ranks(sight) != waits_for_ranks(*still.sight) ||
                      (waits_for_ranks(sight) && sight.place != still.sight->place));
  if (is_answered || is_paced || has_changed_waits) {
    rank.places.clear();
    return true;
  }
  // A thread that computes, and whose source is not known, keeps coming to new places.
  const bool is_first = rank.places.empty();
  const bool is_new = rank.places.insert(sight.place).second && !is_first;
  if (rank.places.size() > kMostPlaces) rank.places = {sight.place};
  // In a loop the line changes, and to tell of each change would say nothing new.
  if (!still.sight || still.sight->place != sight.place || still.sight->summary.empty())
    still.sight = sight;
  still.activity = activity_of(sample, still.wakes);
  return is_new;
}

bool Progress::add(const std::string& name, const Sample& sample, Time now) {
  Rank& rank = ranks_.at(name);
  const Stillness before = rank.still;
  if (has_moved(rank, sample)) {
    rank.still = before;
    note_movement(now);
    return true;
  }
  if (!rank.still.first_seen) rank.still.first_seen = now;
  seen_still_at_ = now;
  return false;
}

void Progress::set_ranks(const std::vector<std::string>& names, Time now) {
  if (names == order_) return;
  note_movement(now);
  order_ = names;
  ranks_.clear();
  for (const std::string& name : names) ranks_[name];
}

void Progress::start_afresh(Time now) {
  moved_at_ = now;
  for (auto& [name, rank] : ranks_) rank.still = {};
}

// The standstill that ends here was a wait if it would have been called stuck, had it gone on.
void Progress::note_movement(Time now) {
  if (explain(still_ranks(), settings_.needs_no_waiter, std::nullopt)) {
    settings_.longest_wait = std::max(settings_.longest_wait, seen_still_at_ - moved_at_);
  }
  start_afresh(now);
}

// None unless each rank has been seen to stand still.
std::vector<StillRanks> Progress::still_ranks() const {
  std::vector<StillRanks> all;
  for (const std::string& name : order_) {
    const Stillness& still = ranks_.at(name).still;
    if (!still.sight) return {};
    merge({.names = {name},
           .count = 1,
           .activity = still.activity,
           .place = still.sight->place,
           .summary = still.sight->summary,
           .in_collective = still.sight->doing == Doing::collective},
          all);
  }
  return all;
}

Standstill Progress::standstill(Time now) const {
  Standstill found{.longest_wait = settings_.longest_wait};
  // Most ranks are looked at only once the first has stopped moving.
  const bool all_were_watched = std::ranges::all_of(ranks_, [&](const auto& entry) {
    return entry.second.still.first_seen && now - *entry.second.still.first_seen >= wait() / 3;
  });
  if (now - moved_at_ < wait() || !all_were_watched) return found;
  found.ranks = still_ranks();
  if (found.ranks.size() > kMostPlacesTold) {
    // Those that wait say the least. One place of theirs is kept, to show that somebody does.
    std::ranges::stable_sort(found.ranks, {}, &StillRanks::activity);
    found.ranks.erase(found.ranks.begin() + kMostPlacesTold - 1, found.ranks.end() - 1);
  }
  if (!found.ranks.empty()) found.since = moved_at_;
  return found;
}

}  // namespace tether::core

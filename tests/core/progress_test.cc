#include "daemon/core/stuck/progress.h"

#include <gtest/gtest.h>

#include <functional>

#include "daemon/core/stuck/explanation.h"

namespace tether::core {
namespace {

using namespace std::chrono_literals;

constexpr Effort kFullCpu{.running = 1s};
constexpr Effort kWakesOften{.running = 1ms, .wakes = 10};

Sample seen(Doing doing, std::uint64_t place, Effort effort = {}, Loop loop = Loop::none) {
  return {.span = 1s,
          .leader = effort,
          .sight = Sight{doing, false, loop, place, "line " + std::to_string(place)}};
}

Sample changed(Sample sample, const std::function<void(Sample&)>& change) {
  change(sample);
  return sample;
}

Sample waiting() { return seen(Doing::collective, 1); }
Sample asleep() { return seen(Doing::sleep, 2); }

// Ranks that are each sampled once a second.
class Ranks {
 public:
  explicit Ranks(bool needs_no_waiter = false)
      : needs_no_waiter_(needs_no_waiter), progress_({20s, {}, needs_no_waiter}, now_) {}

  // What is said of them after they have all given the same samples for so long.
  std::string after(Duration duration, const std::vector<Sample>& samples) {
    std::vector<std::string> names;
    while (names.size() < samples.size()) names.push_back("rank." + std::to_string(names.size()));
    progress_.set_ranks(names, now_);
    for (const Time end = now_ + duration; now_ < end;) {
      now_ += 1s;
      for (std::size_t i = 0; i < samples.size(); ++i) progress_.add(names[i], samples[i], now_);
    }
    const auto found = explain(progress_.standstill(now_).ranks, needs_no_waiter_, std::nullopt);
    return found ? found->headline() : "";
  }

 private:
  Time now_{1h};
  bool needs_no_waiter_;
  Progress progress_;
};

std::string with_two_waiting(const Sample& sample) {
  return Ranks{}.after(10min, {waiting(), sample, waiting()});
}

TEST(Progress, NamesARankThatOnlyWaitsHoweverItDoesThat) {
  const auto logs = [](Sample& sample) {
    sample.leader.written = sample.movement.written_by_others = 80;
    sample.leader.writes = sample.movement.writes_by_others = 1;
  };
  const std::map<std::string, Sample> hangs{
      {"a sleep", asleep()},
      {"a sleep in the training loop", seen(Doing::sleep, 2, {}, Loop::works)},
      {"a lock", seen(Doing::helper, 2)},
      {"a busy loop", seen(Doing::running, 2, kFullCpu, Loop::spins)},
      {"a loop that polls", seen(Doing::sleep, 2, kWakesOften, Loop::polls)},
      {"a stop", seen(Doing::stopped, 2)},
      {"a silent server", seen(Doing::outside, 2)},
      {"a disk that does not answer", seen(Doing::disk, 2)},
      {"a worker that spins", changed(seen(Doing::helper, 2), [](Sample& sample) {
         sample.helper = {kFullCpu, *seen(Doing::running, 3, {}, Loop::spins).sight};
       })}};
  for (const auto& [name, sample] : hangs) {
    EXPECT_EQ(with_two_waiting(sample), "rank.1 has not moved, in line 2") << name;
    EXPECT_EQ(with_two_waiting(changed(sample, logs)), "rank.1 has not moved, in line 2") << name;
  }
}

TEST(Progress, SaysNothingWhileTheRankThatOthersWaitForWorks) {
  const Sample paced = seen(Doing::sleep, 2, kWakesOften, Loop::polls);
  const Sample blocked = seen(Doing::helper, 2);
  const std::map<std::string, Sample> healthy{
      {"computes", seen(Doing::running, 2, kFullCpu, Loop::works)},
      {"computes outside any loop", seen(Doing::running, 2, kFullCpu)},
      {"computes on a crowded machine",
       seen(Doing::running, 2, {.running = 20ms, .queued = 980ms}, Loop::works)},
      {"gets no CPU at all", seen(Doing::running, 2, {}, Loop::spins)},
      {"works at a slow pace", seen(Doing::sleep, 2, kWakesOften, Loop::works)},
      {"is at a debugger's prompt", seen(Doing::person, 2)},
      {"writes slowly", changed(paced, [](Sample& one) { one.movement.file_data = 100; })},
      {"downloads slowly",
       changed(seen(Doing::outside, 2), [](Sample& one) { one.movement.awaited_bytes = 10; })},
      {"syncs", changed(seen(Doing::disk, 2), [](Sample& one) { one.movement.disk_bytes = 1e7; })},
      {"fills memory", changed(blocked, [](Sample& one) { one.movement.new_memory = 1e7; })},
      {"runs compilers", changed(blocked, [](Sample& one) { one.movement.brief_children = 1s; })},
      {"waits for a worker that computes",
       changed(blocked,
               [](Sample& one) {
                 one.helper = {kFullCpu, *seen(Doing::running, 3, {}, Loop::works).sight};
               })},
      {"goes from one collective to the next",
       changed(waiting(), [](Sample& one) { one.movement.has_left_collective = true; })}};
  for (const auto& [name, sample] : healthy) EXPECT_EQ(with_two_waiting(sample), "") << name;
}

TEST(Progress, ToSpinInACollectiveIsToWait) {
  const Sample spins = changed(seen(Doing::collective, 1, kFullCpu), [](Sample& sample) {
    sample.sight->in_library = true;
    sample.helper = {kFullCpu, *sample.sight};
  });
  EXPECT_EQ(Ranks{}.after(20s, {spins, asleep(), spins}), "rank.1 has not moved, in line 2");
}

TEST(Progress, WithNoSourceABusyRankWorksWhileItComesToNewPlaces) {
  Ranks ranks;
  for (std::uint64_t place = 2; place < 100; ++place) {
    EXPECT_EQ(ranks.after(1s, {waiting(), seen(Doing::running, place, kFullCpu, Loop::unknown)}),
              "");
  }
  EXPECT_EQ(ranks.after(21s, {waiting(), seen(Doing::running, 7, kFullCpu, Loop::unknown)}),
            "rank.1 has not moved, in line 7");
}

TEST(Progress, WaitsTwentySecondsAndThreeTimesTheLongestWaitSoFar) {
  Ranks ranks;
  EXPECT_EQ(ranks.after(19s, {waiting(), asleep()}), "");
  EXPECT_NE(ranks.after(1s, {waiting(), asleep()}), "");
  ranks.after(10s, {waiting(), asleep()});
  EXPECT_EQ(ranks.after(1s, {waiting(), seen(Doing::running, 3, kFullCpu)}), "");
  EXPECT_EQ(ranks.after(89s, {waiting(), asleep()}), "");
  EXPECT_NE(ranks.after(4s, {waiting(), asleep()}), "");
}

TEST(Progress, ARestOfAllRanksIsNeitherAHangNorAWaitToLearnFrom) {
  for (const bool needs_no_waiter : {false, true}) {
    Ranks ranks{needs_no_waiter};
    EXPECT_EQ(ranks.after(1h, {asleep(), asleep()}), "");
    ranks.after(1s, {waiting(), seen(Doing::running, 3, kFullCpu)});
    EXPECT_NE(ranks.after(20s, {waiting(), asleep()}), "");
  }
}

TEST(Progress, ARankThatWakesWhileItIsSampledHasMoved) {
  Ranks ranks;
  ranks.after(1s, {waiting(), waiting()});
  ranks.after(1h, {asleep(), asleep()});
  EXPECT_EQ(ranks.after(1s, {seen(Doing::sleep, 1), asleep()}), "");
  EXPECT_EQ(ranks.after(1s, {waiting(), asleep()}), "");
}

TEST(Progress, RanksThatWaitForOneThatServesAreAnIdleServer) {
  EXPECT_EQ(with_two_waiting(seen(Doing::clients, 2)), "");
}

TEST(Progress, SaysWhenRanksAreInDifferentCollectives) {
  const Sample other = seen(Doing::collective, 2);
  EXPECT_EQ(with_two_waiting(other),
            "rank.1 has waited in another collective than the rest: line 2");
  EXPECT_EQ(Ranks{}.after(20s, {waiting(), other}),
            "the ranks have waited in different collectives");
  EXPECT_EQ(with_two_waiting(waiting()), "the ranks have all waited for each other");
}

TEST(Progress, ATaskOnItsOwnIsStuckOnlyIfNoWaiterIsNeeded) {
  EXPECT_EQ(Ranks{}.after(1h, {asleep()}), "");
  EXPECT_EQ(Ranks{true}.after(20s, {asleep()}), "rank.0 has not moved, in line 2");
}

}  // namespace
}  // namespace tether::core

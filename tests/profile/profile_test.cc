// The pure part of tether-profile, on samples that are made up.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "daemon/helpers/profile/python_trace.h"
#include "daemon/helpers/profile/report.h"
#include "daemon/helpers/profile/straggler.h"

namespace tether::profile {
namespace {

using namespace std::chrono_literals;
using nlohmann::json;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

// A part of a rank's step.
struct Phase {
  double share = 0;
  std::string function;
  Wait wait = Wait::none;
  char state = 'R';
  double cpu = 1;  // How much of the time it has a CPU, if it runs.
  std::uint32_t line = 10;
};

Phase waits(double share, Wait wait = Wait::collective) { return {share, "exchange", wait, 'S'}; }

class Profiles : public testing::Test {
 protected:
  // Each sample falls on one of the phases at random, whatever the other ranks' samples do.
  Rank& add(const std::string& name, const std::vector<Phase>& phases, std::uint32_t ticks = 500) {
    std::vector<double> shares;
    shares.reserve(phases.size());
    for (const Phase& phase : phases) shares.push_back(phase.share);
    std::discrete_distribution<std::size_t> choose{shares.begin(), shares.end()};
    Rank& rank = ranks.emplace_back(Rank{.name = name, .process = {.pid = 7}, .program = "job"});
    for (std::uint32_t tick = 0; tick < ticks; ++tick)
      rank.samples.push_back(sample_in(phases[choose(random)], tick));
    return rank;
  }

  Sample sample_in(const Phase& phase, std::uint32_t tick) {
    const auto part = [&](double share) {
      return std::chrono::round<Clock::duration>(20ms * (phase.state == 'R' ? share : 0));
    };
    return {.tick = tick,
            .state = phase.state,
            .wait = phase.wait,
            .native = table.add({{phase.function, "/src/job.c", phase.line}, {"main", "job.c", 1}}),
            .ran = part(phase.cpu),
            .starved = part(1 - phase.cpu)};
  }

  // "NAME in SUMMARY", or "none".
  std::string straggler() {
    verdict = judge(ranks, table);
    return verdict.straggler ? verdict.straggler->rank->name + " in " + verdict.straggler->summary
                             : "none";
  }

  std::mt19937 random{1};
  StackTable table;
  std::vector<Rank> ranks;
  Verdict verdict;
};

TEST_F(Profiles, TheRankThatOthersWaitForIsNamedWithItsExtraPlace) {
  add("rank.0", {{0.6, "train"}, waits(0.4)});
  add("rank.1", {{0.6, "train"}, {0.35, "augment"}, waits(0.05)});
  add("rank.2", {{0.6, "train"}, waits(0.4)});
  EXPECT_EQ(straggler(), "rank.1 in augment (job.c:10)");
  EXPECT_NEAR(verdict.straggler->share, 0.35, 0.06);
}

TEST_F(Profiles, ExtraTimeOnManyLinesOfOneFunctionAddsUp) {
  add("rank.0", {{0.3, "train"}, waits(0.7)});
  add("rank.1", {{0.3, "train"},
                 {0.25, "log"},
                 {.share = 0.2, .function = "augment", .line = 41},
                 {.share = 0.12, .function = "augment", .line = 42},
                 {.share = 0.13, .function = "augment", .line = 43}});
  EXPECT_EQ(straggler(), "rank.1 in augment (job.c:41)");
}

TEST_F(Profiles, EvenRanksGiveNoneHoweverManyTheyAreAndHoweverFewTheSamples) {
  for (const int count : {2, 3, 8, 32}) {
    for (const std::uint32_t ticks : {5, 25, 100, 500}) {
      for (int round = 0; round < 5; ++round) {
        ranks.clear();
        for (int i = 0; i < count; ++i)
          add(fmt::format("rank.{}", i), {{0.5, "train"}, waits(0.5)}, ticks);
        ASSERT_EQ(straggler(), "none") << count << " ranks, " << ticks << " ticks";
      }
    }
  }
}

TEST_F(Profiles, RanksThatTakeTurnsAtBeingSlowGiveNone) {
  add("rank.0", {waits(1)});
  add("rank.1", {waits(1)});
  for (std::uint32_t tick = 0; tick < 500; ++tick)
    ranks[tick < 300 ? 0 : 1].samples[tick] = sample_in({1, "train"}, tick);
  EXPECT_EQ(straggler(), "none");
  EXPECT_THAT(verdict.notes,
              Contains(HasSubstr("rank.0 waits less than the others, but that may")));
}

TEST_F(Profiles, ARankThatOnlyLacksACpuIsNoStraggler) {
  add("rank.0", {{0.5, "train"}, waits(0.5)});
  add("rank.1", {{.share = 1, .function = "train", .cpu = 0.5}});
  EXPECT_EQ(straggler(), "none");
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("it had no CPU for 50 % of the time")));
}

TEST_F(Profiles, AStragglerIsFoundWhenAllRanksLackCpus) {
  add("rank.0", {{.share = 0.3, .function = "train", .cpu = 0.2}, waits(0.7)});
  add("rank.1", {{.share = 1, .function = "train", .cpu = 0.2}});
  EXPECT_EQ(straggler(), "rank.1 in train (job.c:10)");
}

TEST_F(Profiles, ARankThatOnlyWaitsDoesNotMakeItsWorkersStragglers) {
  add("rank.0", {waits(1)});
  add("rank.1", {{0.9, "train"}, waits(0.1)});
  add("rank.2", {{0.9, "train"}, waits(0.1)});
  EXPECT_EQ(straggler(), "none");
}

TEST_F(Profiles, ASecondSlowRankIsInTheNotes) {
  add("rank.0", {{0.2, "train"}, waits(0.8)});
  add("rank.1", {{0.2, "train"}, {0.6, "decode"}, waits(0.2)});
  add("rank.2", {{0.2, "train"}, {0.8, "augment"}});
  add("rank.3", {{0.2, "train"}, waits(0.8)});
  EXPECT_EQ(straggler(), "rank.2 in augment (job.c:10)");
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("rank.1 is slow too")));
}

TEST_F(Profiles, ServicesAreNotComparedWithRanks) {
  add("board", {{1, "serve"}});
  add("main:rank.0", {{0.5, "train"}, waits(0.5)});
  add("main:rank.1", {{0.5, "train"}, waits(0.5)});
  add("cache", {waits(1, Wait::channel)});
  EXPECT_EQ(straggler(), "none");
}

TEST_F(Profiles, TasksWithNoReplicasAreComparedWithEachOther) {
  add("left", {{1, "produce"}});
  add("right", {{0.3, "consume"}, waits(0.7, Wait::peer)});
  EXPECT_EQ(straggler(), "left in produce (job.c:10)");
}

TEST_F(Profiles, AWaitForAServerIsWorkIfRanksMeetElsewhere) {
  for (const Wait meeting : {Wait::collective, Wait::peer, Wait::channel}) {
    ranks.clear();
    add("rank.0", {{0.3, "train"}, waits(0.7, meeting)});
    add("rank.1", {{0.3, "train"}, {0.7, "fetch", Wait::outside, 'S'}});
    EXPECT_EQ(straggler(), "rank.1 in fetch (job.c:10)");
  }
}

TEST_F(Profiles, RanksMayMeetAtAServerOrAtABarrierOfTheirOwn) {
  for (const Phase& wait : {waits(0.7, Wait::outside), Phase{0.7, "fileBarrier"}}) {
    ranks.clear();
    add("rank.0", {{0.3, "train"}, wait});
    add("rank.1", {{0.3, "train"}, {0.7, "augment"}});
    EXPECT_EQ(straggler(), "rank.1 in augment (job.c:10)");
  }
}

TEST_F(Profiles, ARankThatWasThereOnlyBrieflyIsNotCompared) {
  add("rank.0", {{1, "start"}}, 30);
  add("rank.1", {{0.3, "train"}, waits(0.7)});
  add("rank.2", {{0.3, "train"}, {0.7, "augment"}});
  EXPECT_EQ(straggler(), "rank.2 in augment (job.c:10)");
}

TEST_F(Profiles, WaitsGoToTheRightPythonStackThoughItWasReadAtAnotherMoment) {
  const StackId work = table.add({{"augment", "/src/data.py", 40}});
  const StackId wait = table.add(
      {{"all_reduce", "/lib/python3/torch/distributed_c10d.py", 9}, {"train", "/src/train.py", 7}});
  Rank& rank = add("rank.0", {{0.5, "eval"}, waits(0.5)});
  for (Sample& sample : rank.samples) sample.python = random() % 2 == 0 ? work : wait;
  EXPECT_EQ(straggler(), "none");
  const json places = json::parse(to_json(ranks, verdict, 10s, table))["ranks"][0]["places"];
  for (const json& place : {places[0], places[1]}) {
    EXPECT_EQ(place["summary"],
              place["waiting"] ? "all_reduce (train.py:7)" : "augment (data.py:40)");
    EXPECT_NEAR(place["share"], 0.5, 0.07);
  }
}

TEST_F(Profiles, TheRarestOfVeryManyStacksArePutTogether) {
  Rank& rank = add("main:rank.3", {{1, "train"}}, 5000);
  for (Sample& sample : rank.samples) sample.native = table.add({{"f\xff", "job.c", sample.tick}});
  EXPECT_EQ(straggler(), "none");
  const json shown = json::parse(to_json(ranks, verdict, 10s, table))["ranks"][0];
  EXPECT_EQ(shown["task"], "main");
  EXPECT_EQ(shown["rank"], 3);
  EXPECT_EQ(shown["stacks"].size(), 4001);
  EXPECT_EQ(shown["stacks"][0], json::parse(R"({"frames": [], "share": 0.2, "waiting": false})"));
}

json event(const char* phase, const char* name, int thread, int milliseconds) {
  return {{"ph", phase},
          {"name", name},
          {"tid", thread},
          {"ts", 1000 * milliseconds},
          {"args", {{"filename", "a.py"}, {"line", 3}}}};
}

TEST_F(Profiles, ATraceGivesTheMainThreadsStackAtAnyTime) {
  const json events{event("B", "thread (8): logger", 2, 10),
                    event("B", "log", 2, 10),
                    event("B", "thread (7): MainThread", 1, 11),
                    event("B", "train", 1, 11),
                    event("B", "load", 1, 11),
                    event("E", "load", 1, 50),
                    event("B", "step", 1, 50),
                    event("E", "step", 1, 90),
                    event("E", "train", 1, 90),
                    event("E", "thread (7): MainThread", 1, 90)};
  const PythonTrace trace = read_python_trace(events.dump(), 7, table);
  const Frame train{"train", "a.py", 3};
  EXPECT_EQ(table[trace.stack_at(0ms)], (std::vector<Frame>{{"load", "a.py", 3}, train}));
  EXPECT_EQ(trace.stack_at(49ms), trace.stack_at(0ms));
  EXPECT_EQ(table[trace.stack_at(50ms)], (std::vector<Frame>{{"step", "a.py", 3}, train}));
  EXPECT_EQ(trace.stack_at(1s), trace.stack_at(50ms));
  EXPECT_EQ(trace.end, 90ms);
}

TEST_F(Profiles, WhatIsNoTraceGivesNoStacks) {
  for (const char* text : {"", "[]", "[{}]", "7", R"([{"tid": 1, "ts")"})
    EXPECT_THAT(read_python_trace(text, 7, table).changes, IsEmpty()) << text;
}

}  // namespace
}  // namespace tether::profile

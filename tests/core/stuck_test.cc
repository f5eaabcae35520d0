#include "tests/core/transcript.h"

namespace tether::core {
namespace {

class StuckGroup : public Transcript {
 protected:
  void start(GroupSpec spec = {}) {
    submit({job("rank", {.replicas = 3})}, std::move(spec));
    after(2s);
  }
  Lines hangs(Duration still_for = 20s) {
    return samples({{{"rank.0", "rank.2"}, 2, Activity::waits, 1, "backward (train.py:41)", true},
                    {{"rank.1"}, 1, Activity::sleeps, 2, "read_shard (data.py:88)"}},
                   still_for);
  }
  std::optional<Stuck> stuck() { return stored(1).run.sampling->stuck; }
};

TEST_F(StuckGroup, IsWarnedOfOnceAndRunsOn) {
  start();
  hangs(25s).then(
      {"note: group 1 looks stuck: rank.1 has not moved for 25s, in read_shard (data.py:88)",
       "note:   rank.0, rank.2 wait for it in backward (train.py:41)", "launch stacks"});
  ASSERT_TRUE(stuck());
  EXPECT_EQ(stuck()->task, "rank.1");
  EXPECT_EQ(stuck()->rank, 1);
  EXPECT_EQ(stuck()->since, now().wall - 25s);
  exits("stacks").then({});
  after(24h).then({});
  EXPECT_EQ(stored(1).run.stacks->finished().size(), 1);
}

TEST_F(StuckGroup, SaysWhenItMovesAgain) {
  start();
  hangs();
  samples({}).then({"note: group 1 moves again"});
  EXPECT_FALSE(stuck());
}

TEST_F(StuckGroup, IsStoppedUnderAutoOnceTheFloorHasPassed) {
  start({.when_stuck = WhenStuck::stop});
  hangs();
  exits("stacks");
  after(290s).then({"4m40s: launch stacks"});
  exits("stacks");
  stops("rank.0");
  stops("rank.1");
  stops("rank.2").then(
      {"group 1 failed: rank.1: has not moved for 5m, in read_shard (data.py:88)"});
  EXPECT_EQ(stored(1).run.exit_code(), 124);
  EXPECT_FALSE(stuck());
}

TEST_F(StuckGroup, IsNotStoppedIfItMovesBeforeTheFloor) {
  start({.when_stuck = WhenStuck::stop});
  hangs();
  exits("stacks");
  after(279s).then({});
  samples({});
  after(1h).then({});
}

TEST_F(StuckGroup, IsOnlyWarnedOfIfStallsOnlyWarn) {
  start({.warn_on_stall = true, .when_stuck = WhenStuck::stop});
  hangs();
  exits("stacks");
  after(1h).then({});
  EXPECT_TRUE(stuck());
}

TEST_F(StuckGroup, KeepsWhatItHasLearnedThroughARestart) {
  start({.max_restarts = 1});
  EXPECT_EQ(sampler(), "20s 0s warns --below rank.0 --below rank.1 --below rank.2");
  samples({}, {}, 50s);
  exits("rank.0", 1);
  EXPECT_EQ(sampler(), "");
  stops("rank.1");
  stops("rank.2");
  after(10s);
  EXPECT_EQ(sampler(), "20s 50s warns --below rank.0 --below rank.1 --below rank.2");
}

TEST_F(StuckGroup, IsNeitherSampledNorStuckWhilePaused) {
  start({.when_stuck = WhenStuck::stop});
  hangs();
  exits("stacks");
  send(Pause{kFirst});
  EXPECT_FALSE(stuck());
  after(1h).then({});
  EXPECT_EQ(sampler(), "");
  send(Pause{kFirst, false});
  after(2s).then({});
  EXPECT_NE(sampler(), "");
}

TEST_F(StuckGroup, StaysSoUnderANewDaemonWithNoSecondWarning) {
  start({.when_stuck = WhenStuck::stop});
  hangs();
  exits("stacks");
  after(80s);
  restart_daemon().then({"find rank.0", "find rank.1", "find rank.2"});
  EXPECT_TRUE(stuck());
  after(201s).then({"3m20s: launch stacks"});
}

TEST_F(StuckGroup, IsFoundByANewDaemonIfItHungWhileThereWasNone) {
  start();
  kill_daemon();
  hangs();
  start_daemon();
  EXPECT_TRUE(stuck());
}

TEST_F(StuckGroup, ALowFloorLowersTheLeastWaitAndOffTakesNoSamples) {
  start({.when_stuck = WhenStuck::off});
  after(1h);
  EXPECT_EQ(sampler(), "");
  submit({job("alone")}, {.when_stuck = WhenStuck::stop, .stall_floor = 4s});
  after(1s);
  EXPECT_EQ(sampler(), "4s 0s stops --below alone");
}

TEST_F(StuckGroup, ASingleTaskIsSampledOnceALauncherHasStartedRanksInIt) {
  submit({job("main")});
  after(1h);
  EXPECT_EQ(sampler(), "");
  send(RanksFound{kFirst});
  after(0s);
  EXPECT_EQ(sampler(), "20s 0s warns --ranks-below main");
  samples({{{"main:rank.0"}, 1, Activity::waits, 1, "barrier"},
           {{"main:rank.1"}, 1, Activity::spins, 2, "load"}});
  ASSERT_TRUE(stuck());
  EXPECT_EQ(stuck()->task, "main");
  EXPECT_EQ(stuck()->rank, 1);
}

TEST_F(StuckGroup, ItsTimersDoNotHideAFreezeFromTheStall) {
  submit({job("a")}, {.stall = 10s});
  freeze(1min);
  after(11s).then({"10s: launch stacks"});
}

TEST_F(StuckGroup, ASamplerThatKeepsFailingIsToldOf) {
  start();
  for (int i = 0; i < 2; ++i) {
    exits("sampler", 1, "no").then({});
    after(2s);
  }
  exits("sampler", 1, "no")
      .then({"note: tether-sampler has failed, so a hang may go unnoticed: no"});
  after(1h);
  EXPECT_EQ(sampler(), "");
}

}  // namespace
}  // namespace tether::core

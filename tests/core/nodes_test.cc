#include "tests/core/cluster.h"

namespace tether::core {
namespace {

using TwoNodes = Cluster;

TEST_F(TwoNodes, StartTogetherAndEndTogether) {
  arrives(a).then({});
  after(10s).then({});
  arrives(b).then({"a: note: node 0 of 2 runs rank.0 of 2", "b: note: node 1 of 2 runs rank.1 of 2",
                   "b: launch rank.1", "a: launch rank.0"});
  a.exits("rank.0").then({});
  b.exits("rank.1").then({"a: group 1 succeeded", "b: group 1 succeeded"});
}

TEST_F(TwoNodes, AFailureOnOneStopsTheOtherAndIsTheCauseOnBoth) {
  both_arrive();
  b.exits("rank.1", 3).then({"a: stop rank.0: SIGTERM, kill in 10s"});
  a.stops("rank.0").then({"a: group 1 failed: rank.1 on b: exited with code 3",
                          "b: group 1 failed: rank.1 on b: exited with code 3"});
}

const GroupSpec kUnmounts{
    .cleanups = {{.name = "mount", .kind = ResourceKind::command, .command = {"unmount"}}}};

TEST_F(TwoNodes, ACleanUpThatFailsOnOneFailsTheGroupOnBoth) {
  arrives(a, {}, kUnmounts);
  arrives(b);
  a.exits("rank.0").then({});
  b.exits("rank.1").then({"a: launch clean-up of mount"});
  a.exits("clean-up of mount", 3);
  for (Machine* machine : {&a, &b}) {
    EXPECT_EQ(machine->stored(1).run.state, GroupState::failed);
    EXPECT_EQ(describe(*machine->stored(1).run.attempt.cause),
              R"(a: the clean-up of "mount" failed: exited with code 3)");
  }
}

TEST_F(TwoNodes, ACleanUpThatFailsAfterAFailureIsEvidenceOnBoth) {
  both_arrive(kUnmounts);
  b.exits("rank.1", 3);
  a.stops("rank.0");
  a.exits("clean-up of mount", 4).then({});
  b.exits("clean-up of mount");
  for (Machine* machine : {&a, &b}) {
    const Cause cause = *machine->stored(1).run.attempt.cause;
    EXPECT_EQ(cause.task, "rank.1");
    EXPECT_EQ(cause.evidence,
              std::vector<std::string>{
                  R"(afterwards: a: the clean-up of "mount" failed: exited with code 4)"});
  }
}

TEST_F(TwoNodes, OneThatIsLostDuringItsCleanUpIsNotWaitedFor) {
  both_arrive(kUnmounts);
  a.exits("rank.0");
  b.exits("rank.1");
  a.exits("clean-up of mount").then({});
  loses_etcd(b);
  lease_ends(b).then({"a: group 1 succeeded"});
}

TEST_F(TwoNodes, RestartTogether) {
  both_arrive({.max_restarts = 1});
  b.exits("rank.1", 3);
  a.stops("rank.0").then(
      {"a: note: restarting all tasks, attempt 2: rank.1 on b: exited with code 3",
       "b: note: restarting all tasks, attempt 2: rank.1 on b: exited with code 3",
       "b: launch rank.1 #2", "a: launch rank.0 #2"});
}

TEST_F(TwoNodes, RunAgainTogetherWithNoRestartToSpend) {
  arrives(a, {.again_on = {75}});
  arrives(b, {.again_on = {75}});
  b.exits("rank.1", 75);
  a.stops("rank.0");
  EXPECT_EQ(after(1s).lines.size(), 2);
  EXPECT_EQ(a.stored(1).attempt(0).number, 2);
  EXPECT_EQ(b.stored(1).tasks[0].state, TaskState::running);
}

TEST_F(TwoNodes, GiveUpTogetherOnAnErrorThatComesAgainOnTheOther) {
  both_arrive({.max_restarts = 9, .max_same_failures = 2});
  b.exits("rank.1", 3);
  a.stops("rank.0");
  a.exits("rank.0", 3);
  b.stops("rank.1");
  EXPECT_EQ(a.stored(1).run.state, GroupState::failed);
  EXPECT_EQ(b.stored(1).run.state, GroupState::failed);
}

TEST_F(TwoNodes, ATasksTimeoutOnOneLeavesTheOtherFreeToRestart) {
  arrives(a, {}, {.max_restarts = 1});
  arrives(b, {.timeout = 5s}, {.max_restarts = 1});
  after(5s).then({"5s: b: launch stacks", "5s: a: launch stacks"});
  a.exits("stacks").then({"a: stop rank.0: SIGTERM, kill in 10s"});
  b.exits("stacks").then({"b: stop rank.1: SIGTERM, kill in 10s"});
  b.stops("rank.1").then({});
  a.stops("rank.0").then(
      {"a: note: restarting all tasks, attempt 2: rank.1 on b: timed out after 5s",
       "b: note: restarting all tasks, attempt 2: rank.1 on b: timed out after 5s",
       "b: launch rank.1 #2", "a: launch rank.0 #2"});
}

TEST_F(TwoNodes, TheGroupsTimeoutOnOneEndsItOnBoth) {
  arrives(a, {}, {.max_restarts = 1});
  arrives(b, {}, {.timeout = 5s, .max_restarts = 1});
  after(5s);
  a.exits("stacks");
  b.exits("stacks");
  b.stops("rank.1");
  a.stops("rank.0").then(
      {"a: group 1 failed: timed out after 5s", "b: group 1 failed: timed out after 5s"});
}

TEST_F(TwoNodes, StallOnlyWhenBothAreSilent) {
  both_arrive({.stall = 5s});
  after(4s);
  b.prints("rank.1");
  after(6s).then({"5s: b: launch stacks", "5s: a: launch stacks"});
}

TEST_F(TwoNodes, OneThatIsCutOffStopsByItselfAndTheOtherNamesIt) {
  both_arrive();
  loses_etcd(b);
  after(20s).then({});
  renews(a);
  after(10s).then({"10s: b: stop rank.1: SIGTERM, kill in 10s"});
  b.stops("rank.1").then(
      {"b: group 1 failed: b: this node is cut off: it could not reach etcd for 30s"});
  lease_ends(b).then({"a: stop rank.0: SIGTERM, kill in 10s"});
  a.stops("rank.0").then(
      {"a: group 1 failed: b: node 1 has died or is cut off: its lease has ended"});
}

TEST_F(TwoNodes, ANewDaemonLearnsOfAFailureThatItMissed) {
  both_arrive();
  a.kill_daemon();
  b.exits("rank.1", 3).then({});
  a.start_daemon().then({"a: find rank.0", "a: stop rank.0: SIGTERM, kill in 10s"});
}

TEST_F(TwoNodes, ANewDaemonDoesNotRenewTheTimeForTheMeeting) {
  arrives(a);
  after(15s).then({});
  a.restart_daemon().then({});
  after(1min).then(
      {"5s: a: group 1 failed: rendezvous: 1 of 2 nodes arrived within 20s (a); "
       "missing: node rank 1"});
}

TEST_F(TwoNodes, ANewDaemonThatFindsThatTimeUsedUpStillHearsEtcd) {
  arrives(a);
  a.kill_daemon();
  after(1h);
  a.start_daemon().then({});
  after(1min).then(
      {"1s: a: group 1 failed: rendezvous: 1 of 2 nodes arrived within 20s (a); "
       "missing: node rank 1"});
}

TEST_F(TwoNodes, AreStuckOnlyOnceTheRanksOfBothStandStill) {
  both_arrive();
  after(2s);
  a.samples({{.names = {"rank.0"}, .count = 1, .activity = Activity::waits, .summary = "barrier"}},
            20s)
      .then({});
  b.samples({{.names = {"rank.1"}, .count = 1, .place = 1, .summary = "load"}}, 20s)
      .then({"b: note: group 1 looks stuck: rank.1 has not moved for 20s, in load",
             "b: note:   rank.0 waits for it in barrier", "b: launch stacks",
             "a: note: group 1 looks stuck: rank.1 has not moved for 20s, in load",
             "a: note:   rank.0 waits for it in barrier", "a: launch stacks"});
  b.samples({}).then({"b: note: group 1 moves again", "a: note: group 1 moves again"});
}

}  // namespace
}  // namespace tether::core

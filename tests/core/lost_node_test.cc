#include <gmock/gmock.h>

#include "tests/core/cluster.h"

namespace tether::core {
namespace {

using testing::Contains;
using testing::IsSupersetOf;

class LostNode : public Cluster {
 protected:
  // `b` goes with its rank, and `a` stops its own.
  Lines b_dies() {
    b.kill_daemon();
    lease_ends(b);
    return a.stops("rank.0");
  }

  const GroupSpec restarts{.max_restarts = 2};
};

TEST_F(LostNode, IsReplacedByOneThatComesLater) {
  both_arrive(restarts);
  b_dies().then(
      {"a: note: b: node 1 has died or is cut off: its lease has ended; waiting up to 20s for a "
       "node to join"});
  EXPECT_EQ(a.stored(1).run.waiting_for(), "another node to join");
  passes(15s).then({});
  EXPECT_THAT(arrives(c, {}, restarts).lines,
              IsSupersetOf({"c: note: node 1 of 2 runs rank.1 of 2", "a: launch rank.0 #2",
                            "c: launch rank.1 #2"}));
  EXPECT_EQ(c.stored(1).run.restarts.count, 1);
  a.exits("rank.0");
  EXPECT_THAT(c.exits("rank.1").lines,
              IsSupersetOf({"a: group 1 succeeded", "c: group 1 succeeded"}));
}

TEST_F(LostNode, IsReplacedByASpareOnceItsTasksMustBeGone) {
  both_arrive(restarts);
  arrives(c, {}, restarts).then({"c: note: the group runs already, so this node waits as a spare"});
  passes(5min).then({});
  b_dies().then({});
  passes(11s).then({});
  EXPECT_THAT(passes(1s).lines, IsSupersetOf({"a: launch rank.0 #2", "c: launch rank.1 #2"}));
}

TEST_F(LostNode, EndsTheGroupIfNoOtherComesInTime) {
  both_arrive(restarts);
  b_dies();
  passes(15s).then({});
  a.restart_daemon();
  passes(5s).then({"a: group 1 failed: b: node 1 has died or is cut off: its lease has ended"});
  EXPECT_THAT(a.stored(1).run.attempt.cause->evidence,
              Contains("the group was not restarted: after 20s it was still a node short"));
}

TEST_F(LostNode, IsNotWaitedForAfterAnInterrupt) {
  both_arrive(restarts);
  b_dies();
  a.send(Interrupt{.group = kFirst})
      .then({"a: group 1 failed: b: node 1 has died or is cut off: its lease has ended"});
}

TEST_F(LostNode, ThatComesBackTooLateDoesNotRestart) {
  both_arrive(restarts);
  arrives(c, {}, restarts);
  b_dies();
  passes(12s);
  EXPECT_THAT(b.start_daemon().lines, IsSupersetOf({"b: note: the group goes on without this node",
                                                    "b: stop rank.1: SIGTERM, kill in 10s"}));
  b.stops("rank.1").then(
      {"b: group 1 failed: b: node 1 has died or is cut off: its lease has ended"});
}

TEST_F(LostNode, LeavesTheOthersToRenumberTheirRanks) {
  rendezvous.min_nodes = 1;
  both_arrive(restarts);
  a.kill_daemon();
  lease_ends(a);
  b.stops("rank.1").then({});
  passes(12s).then(
      {"b: note: restarting all tasks, attempt 2: a: node 0 has died or is cut off: its lease has "
       "ended",
       "b: note: node 0 of 1 runs rank.0 of 1", "b: launch rank.0 #2"});
}

class FaultyNode : public LostNode {
 protected:
  Lines hardware_of_b_fails() {
    b.reports("rank.1", [this](AttemptReport& report) {
      report.exit = {.code = 1, .at = now().time, .wall = now().wall};
      report.symptom = {.message = "ECC error", .is_explicit = true, .host_fault = true};
      report.gone = true;
    });
    return a.stops("rank.0");
  }
};

TEST_F(FaultyNode, IsReplacedByASpareAtOnce) {
  both_arrive(restarts);
  arrives(c, {}, restarts);
  EXPECT_THAT(hardware_of_b_fails().lines,
              IsSupersetOf({"b: group 1 failed: rank.1 on b: ECC error", "a: launch rank.0 #2",
                            "c: launch rank.1 #2"}));
}

TEST_F(FaultyNode, LeavesWithoutWaitingAndIsNotTakenAgain) {
  both_arrive(restarts);
  EXPECT_THAT(hardware_of_b_fails().lines, Contains("b: group 1 failed: rank.1 on b: ECC error"));
  passes(1s);
  rendezvous.host = "b";
  arrives(c, {}, restarts).then({"c: note: the group runs already, so this node waits as a spare"});
  EXPECT_THAT(passes(20s).lines, Contains("a: group 1 failed: rank.1 on b: ECC error"));
}

using FewerNodes = LostNode;

TEST_F(FewerNodes, StartALeaseAfterTheLastHasCome) {
  rendezvous.nodes = 3;
  rendezvous.min_nodes = 1;
  rendezvous.timeout = 10min;
  arrives(a);
  passes(20s).then({});
  arrives(c).then({});
  passes(29s).then({});
  EXPECT_THAT(passes(1s).lines, IsSupersetOf({"a: note: node 0 of 2 runs rank.0 of 2",
                                              "c: note: node 1 of 2 runs rank.1 of 2"}));
}

TEST_F(FewerNodes, StartWhenTheTimeForTheMeetingIsUp) {
  rendezvous.min_nodes = 1;
  arrives(b);
  passes(20s).then({"b: note: node 0 of 1 runs rank.0 of 1", "b: launch rank.0"});
}

TEST_F(FewerNodes, TakeOneThatCameLateAtTheNextRestart) {
  rendezvous.min_nodes = 1;
  arrives(a, {}, restarts);
  passes(20s);
  arrives(b, {}, restarts).then({"b: note: the group runs already, so this node waits as a spare"});
  passes(1min).then({});
  EXPECT_THAT(a.exits("rank.0", 3).lines,
              IsSupersetOf({"a: note: node 0 of 2 runs rank.0 of 2", "b: launch rank.1 #2"}));
}

// The last to come, `c`, leads.
class Leader : public Cluster {
 protected:
  Leader() {
    rendezvous.nodes = 3;
    both_arrive();
    arrives(c);
  }
};

TEST_F(Leader, SparesTheOthersTheNewsOfEachExit) {
  watch_events = 0;
  a.exits("rank.0").then({});
  EXPECT_EQ(watch_events, 1);
}

TEST_F(Leader, ThatHasNoDaemonPassesAFailureOnWhenItIsBack) {
  c.kill_daemon();
  b.exits("rank.1", 3).then({});
  EXPECT_THAT(c.start_daemon().lines, Contains("a: stop rank.0: SIGTERM, kill in 10s"));
}

TEST_F(Leader, ThatIsLostHasASuccessor) {
  c.kill_daemon();
  b.exits("rank.1", 3).then({});
  lease_ends(c).then({"a: stop rank.0: SIGTERM, kill in 10s"});
  EXPECT_THAT(a.stops("rank.0").lines,
              IsSupersetOf({"a: group 1 failed: rank.1 on b: exited with code 3",
                            "b: group 1 failed: rank.1 on b: exited with code 3"}));
}

TEST_F(Leader, ThatDiesAfterItsWorkIsNotMissed) {
  c.exits("rank.2");
  c.kill_daemon();
  lease_ends(c).then({});
  a.exits("rank.0");
  EXPECT_THAT(b.exits("rank.1").lines,
              IsSupersetOf({"a: group 1 succeeded", "b: group 1 succeeded"}));
}

TEST_F(Leader, ThatDiesAfterItsOwnFailureLeavesThatAsTheCause) {
  c.exits("rank.2", 3);
  c.kill_daemon();
  lease_ends(c);
  a.stops("rank.0");
  EXPECT_THAT(b.stops("rank.1").lines,
              Contains("a: group 1 failed: rank.2 on c: exited with code 3"));
}

using SpareNode = LostNode;

TEST_F(SpareNode, ThatWasNotNeededEndsAsTheGroupDoes) {
  both_arrive({.max_restarts = 1});
  arrives(c, {}, {.max_restarts = 1});
  b.exits("rank.1", 3);
  EXPECT_THAT(a.stops("rank.0").lines, Contains("b: launch rank.1 #2"));
  b.exits("rank.1", 4);
  EXPECT_THAT(a.stops("rank.0").lines,
              IsSupersetOf({"c: note: the group has ended without this spare node",
                            "c: group 1 failed: rank.1 on b: exited with code 4"}));
}

}  // namespace
}  // namespace tether::core

#include "daemon/core/rules/nodes/verdict.h"

#include <gtest/gtest.h>

namespace tether::core {
namespace {

using namespace std::chrono_literals;

// Three nodes of one rank each, which have all said all that they will.
class Verdicts : public testing::Test {
 protected:
  Verdicts() {
    group.add_tasks({.name = "rank", .replicas = 1});
    group.run.node = Owned<Nodes, NodeIdentity>{
        {.roster = Roster{.nodes = {{{}, "a", 0}, {{}, "b", 1}, {{}, "c", 2}}, .world_size = 3}}};
    peers.assign(3, {.report = {.attempt = 1, .is_done = true, .has_all_evidence = true}});
  }

  void fail(std::uint32_t node, std::int64_t revision, Victim victim = Victim::no,
            Exit exit = {.code = 1}) {
    const Cause cause{.task = "rank." + std::to_string(node),
                      .exit_code = exit.code,
                      .signal = exit.signal,
                      .message = "error"};
    NodeReport& report = peers[node].report;
    report.cause = cause;
    report.is_decisive = true;
    report.deciding_rank = node;
    report.evidence = {
        {node, {.attempt = {.exit = exit, .failure = cause, .symptom = {.victim = victim}}}}};
    peers[node].troubled_revision = revision;
  }

  void lose(std::uint32_t node, std::int64_t revision) {
    peers[node] = {.report = {.attempt = 1}, .troubled_revision = revision, .is_lost = true};
  }

  // A node has all its evidence only once it knows of trouble.
  void know_of_no_trouble() {
    for (Peer& peer : peers) peer.report.has_all_evidence = false;
  }

  std::optional<Verdict> verdict() {
    group.peers = Owned<Nodes, std::vector<Peer>>{peers};
    return reach_verdict(group);
  }
  Cause cause() { return verdict().value().cause.value(); }

  Group group;
  std::vector<Peer> peers;
};

TEST_F(Verdicts, WaitForTheLastNode) {
  know_of_no_trouble();
  EXPECT_FALSE(verdict().value().cause);
  peers[2].report.is_done = false;
  EXPECT_FALSE(verdict());
}

TEST_F(Verdicts, WaitForANodeThatEndedBeforeItKnewOfTheTrouble) {
  fail(0, 5);
  peers[2].report.has_all_evidence = false;
  EXPECT_FALSE(verdict());
}

TEST_F(Verdicts, GoByRevisionsAndNotByTimes) {
  fail(0, 9, Victim::no, {.code = 1, .at = Time{-1h}, .wall = WallTime{-1h}});
  fail(2, 8);
  EXPECT_EQ(describe(cause()), "rank.2 on c: error");
}

TEST_F(Verdicts, PassOverAVictimThatCameFirst) {
  fail(0, 5, Victim::cut_off);
  fail(1, 6);
  EXPECT_EQ(cause().host, "b");
  EXPECT_EQ(verdict()->first_failure, "rank.0");
}

TEST_F(Verdicts, BlameALostNodeForAVictimButNotForARealFailure) {
  lose(1, 9);
  fail(0, 5, Victim::cut_off);
  EXPECT_EQ(cause().kind, CauseKind::lost);
  fail(0, 5);
  EXPECT_EQ(cause().task, "rank.0");
}

TEST_F(Verdicts, DoNotHoldItAgainstANodeThatItDiedAfterItsWork) {
  know_of_no_trouble();
  peers[1].is_lost = true;
  EXPECT_FALSE(verdict().value().cause);
}

TEST_F(Verdicts, AreNoSuccessWhenTheNodeThatKnewTheCauseHasGone) {
  EXPECT_EQ(cause().kind, CauseKind::lost);
}

TEST_F(Verdicts, TakeASigtermBesideAnInterruptForTheSchedulers) {
  fail(0, 5, Victim::no, {.signal = kSigTerm});
  EXPECT_EQ(cause().task, "rank.0");
  peers[2].report.interruption = "tether run got SIGTERM";
  EXPECT_EQ(cause().kind, CauseKind::interrupt);
}

TEST_F(Verdicts, RestartOnlyWithAllNodesIfTheFirstReleaseDrewUpTheRoster) {
  group.spec.max_restarts = 1;
  fail(0, 5);
  EXPECT_TRUE(verdict()->restarts);
  lose(1, 9);
  EXPECT_FALSE(verdict()->restarts);
}

}  // namespace
}  // namespace tether::core

// Exits that ask for another run, errors that come again, and what is noted of them.
#include <csignal>

#include "daemon/core/rules/same_error.h"
#include "tests/core/transcript.h"

namespace tether::core {
namespace {

using Notes = std::vector<std::string>;

class RestartRules : public Transcript {
 protected:
  Lines raises(const std::string& name, const std::string& error, Victim victim = Victim::no) {
    return reports(name, [&](AttemptReport& report) {
      report.exit = {.code = 1, .at = now().time, .wall = now().wall};
      report.symptom.message = error;
      report.symptom.is_explicit = true;
      report.symptom.victim = victim;
      report.symptom.printed_at = now().wall;
      report.gone = true;
    });
  }
  Lines dies(const std::string& name, int signal, SharedMemoryKills kills = {}) {
    return reports(name, [&](AttemptReport& report) {
      report.exit = {.signal = signal, .at = now().time, .wall = now().wall};
      report.shared_kills = kills;
      report.gone = true;
    });
  }
  Notes notes() { return stored(1).run.attempt.notes; }
};

using AgainOn = RestartRules;
using SameFailures = RestartRules;
using CrashWhileStopping = RestartRules;
using InheritedCgroup = RestartRules;

TEST_F(AgainOn, SpendsNoRestartOfTheGroup) {
  submit({job("a", {.again_on = {75, 76}})}, {.max_restarts = 1});
  exits("a", 75).then(
      {"note: restarting all tasks, attempt 2: a: exited with code 75, to be run again"});
  after(1s).then({"100ms: launch a #2"});
  exits("a", 1).then(
      {"note: restarting all tasks, attempt 3: a: exited with code 1", "launch a #3"});
  exits("a", 76);
  after(1s).then({"100ms: launch a #4"});
  exits("a", 1).then({"group 1 failed: a: exited with code 1"});
}

TEST_F(AgainOn, SpendsNoRetryAndDoesNotLengthenTheDelay) {
  submit({job("a", {.restart = RestartPolicy::on_failure, .max_restarts = 1, .again_on = {75}})});
  exits("a", 75).then({"note: a: exited with code 75, to be run again; restarting in 100ms"});
  after(1s).then({"100ms: launch a #2"});
  exits("a", 75);
  after(1s).then({"100ms: launch a #3"});
  exits("a", 1);
  after(1s).then({"100ms: launch a #4"});
  exits("a", 1).then({"group 1 failed: a: exited with code 1"});
}

TEST_F(AgainOn, StartsAllReplicasAgainThoughAVictimExitedFirst) {
  submit({job("rank", {.replicas = 2, .again_on = {75}})});
  raises("rank.0", "Connection closed by peer", Victim::cut_off);
  exits("rank.1", 75);
  after(1s).then({"100ms: launch rank.0 #2", "100ms: launch rank.1 #2"});
}

TEST_F(AgainOn, LeavesOtherTasksRunning) {
  submit({service("db"), job("a", {.again_on = {75}})});
  exits("a", 75).then({"note: a: exited with code 75, to be run again; restarting in 100ms"});
  after(1s).then({"100ms: launch a #2"});
}

TEST_F(AgainOn, DoesNotUndoAnInterrupt) {
  submit({job("a", {.again_on = {75}})});
  send(Interrupt{kFirst});
  exits("a", 75).then({"group 1 interrupted: interrupted on request"});
}

TEST_F(AgainOn, IsCalledOffByAnInterruptWhileTheOthersStop) {
  submit({job("rank", {.replicas = 2, .again_on = {75}})});
  exits("rank.1", 75);
  send(Interrupt{kFirst});
  stops("rank.0").then({"group 1 interrupted: interrupted on request"});
}

TEST_F(AgainOn, OutlastsTheDaemon) {
  submit({job("a", {.again_on = {75}})});
  exits("a", 75);
  restart_daemon().then({});
  after(1s).then({"100ms: launch a #2"});
}

TEST_F(AgainOn, EndsAtTheGroupsTimeout) {
  submit({job("a", {.restart_delay = 1h, .again_on = {75}})}, {.timeout = 1min});
  exits("a", 75);
  after(2h).then({"1m: group 1 failed: timed out after 1m"});
}

TEST_F(SameFailures, EndTheRestartsOfAGroupWhicheverRankHasThem) {
  submit({job("rank", {.replicas = 2})}, {.max_restarts = 9, .max_same_failures = 2});
  raises("rank.0", "KeyError: 'label'");
  stops("rank.1");
  raises("rank.0", "ValueError: NaN at step 7");
  stops("rank.1");
  restart_daemon();
  raises("rank.1", "ValueError: NaN at step 1200");
  stops("rank.0").then({"group 1 failed: rank.1: ValueError: NaN at step 1200"});
  EXPECT_EQ(notes(), Notes{"there were 3 attempts, and the last 2 failed alike, which is the "
                           "limit of max-same-failures"});
}

TEST_F(SameFailures, EndTheRetriesOfATaskAndLeaveNoRestartToItsGroup) {
  submit({job("a", {.restart = RestartPolicy::on_failure})},
         {.max_restarts = 9, .max_same_failures = 2});
  exits("a", 3);
  after(1s);
  exits("a", 3).then({"group 1 failed: a: exited with code 3"});
}

TEST_F(SameFailures, MustComeInARow) {
  submit({job("a")}, {.max_restarts = 3, .max_same_failures = 2});
  for (const int code : {3, 4, 3, 4}) exits("a", code);
  EXPECT_EQ(notes(), Notes{"there were 4 attempts"});
}

TEST_F(SameFailures, AreCountedAfreshAfterARestartOnRequest) {
  submit({job("a")}, {.max_restarts = 9, .max_same_failures = 2});
  exits("a", 3);
  send(Restart{kFirst});
  stops("a");
  exits("a", 3).then(
      {"note: restarting all tasks, attempt 4: a: exited with code 3", "launch a #4"});
}

TEST_F(SameFailures, AreCountedAfreshOnceAServiceHasBeenHealthy) {
  submit({service("db", {.restart = RestartPolicy::always})}, {.max_same_failures = 2});
  exits("db", 3);
  after(2min);
  exits("db", 3).then({"note: db: exited with code 3; restarting in 100ms"});
  after(1s);
  exits("db", 3).then({"group 1 failed: db: exited with code 3"});
}

TEST_F(SameFailures, AreNotedWithoutALimit) {
  submit({job("a")}, {.max_restarts = 2});
  for (int i = 0; i < 3; ++i) exits("a", 3);
  EXPECT_EQ(notes(), Notes{"there were 3 attempts, and all failed alike"});
}

TEST(SameError, IgnoresNumbersSizesAndAddresses) {
  const auto same = [](std::string a, std::string b) {
    return is_same_error({.message = std::move(a)}, {.message = std::move(b)});
  };
  EXPECT_TRUE(same("loss 1.5e-3 at step 9", "loss -20.25 at step 1,000"));
  EXPECT_TRUE(same("bad <Foo at 0x7f3a9c>", "bad <Foo at 0x55deadbeef>"));
  EXPECT_TRUE(same("no route to [10.0.0.7]:80", "no route to [fe80::1]:29500"));
  EXPECT_TRUE(same("Tried to allocate 20.00 MiB", "Tried to allocate 1.17 GiB"));
  EXPECT_TRUE(same("cannot read shard_0007.tar", "cannot read shard_0120.tar"));
  EXPECT_FALSE(same("KeyError: 'face'", "KeyError: 'bead'"));
  EXPECT_FALSE(same("ValueError: 3", "TypeError: 3"));
  EXPECT_FALSE(is_same_error({.exit_code = 3}, {.exit_code = 4}));
}

TEST_F(CrashWhileStopping, IsNotedAndLeavesTheCauseAlone) {
  submit({job("a"), job("b")});
  send(Interrupt{kFirst});
  raises("a", "OSError: No space left on device");
  dies("b", SIGSEGV).then({"group 1 interrupted: interrupted on request"});
  EXPECT_EQ(notes(), (Notes{"a crashed while stopping: OSError: No space left on device",
                            "b crashed while stopping: killed by SIGSEGV"}));
}

TEST_F(CrashWhileStopping, IsNotedAfterTheTasksOwnTimeout) {
  submit({job("a", {.timeout = 1s})});
  after(1s);
  exits("stacks");
  raises("a", "OSError: No space left on device");
  EXPECT_EQ(notes(), Notes{"a crashed while stopping: OSError: No space left on device"});
}

TEST_F(CrashWhileStopping, IsNotWhatEveryStopBringsAbout) {
  submit({job("a"), job("b"), job("c")});
  send(Interrupt{kFirst});
  stops("a");
  exits("b", 143);
  raises("c", "Connection closed by peer", Victim::cut_off);
  EXPECT_EQ(notes(), Notes{});
}

TEST_F(InheritedCgroup, ExplainsASigkill) {
  submit({job("a")});
  dies("a", SIGKILL, {.count = 1, .limit = 1 << 30})
      .then({"group 1 failed: a: killed by the kernel for lack of memory; the limit of tether's "
             "cgroup is 1 GiB"});
  EXPECT_EQ(stored(1).run.attempt.cause->kind, CauseKind::oom);
}

TEST_F(InheritedCgroup, IsOnlyEvidenceForAnotherDeath) {
  submit({job("a")});
  dies("a", SIGSEGV, {.count = 1}).then({"group 1 failed: a: killed by SIGSEGV"});
  EXPECT_EQ(stored(1).run.attempt.cause->evidence.size(), 1);
}

}  // namespace
}  // namespace tether::core

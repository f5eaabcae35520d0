#include "tests/core/transcript.h"

namespace tether::core {
namespace {

using Timeouts = Transcript;

TEST_F(Timeouts, TheStopWaitsForTheStacks) {
  submit({job("a")}, {.timeout = 5s});
  after(6s).then({"5s: launch stacks"});
  exits("stacks").then({"stop a: SIGTERM, kill in 10s"});
  stops("a").then({"group 1 failed: timed out after 5s"});
}

TEST_F(Timeouts, StacksThatHangHoldTheStopOnlyForAWhile) {
  submit({job("a")}, {.timeout = 5s});
  after(5s).then({"5s: launch stacks"});
  after(40s).then({"24s: kill stacks"});
  stops("stacks").then({"stop a: SIGTERM, kill in 10s"});
}

TEST_F(Timeouts, AnInterruptDoesNotWaitForTheStacks) {
  submit({job("a")}, {.timeout = 5s});
  after(5s).then({"5s: launch stacks"});
  send(Interrupt{kFirst}).then({"stop a: SIGTERM, kill in 10s"});
  stops("a").then({});
  exits("stacks").then({"group 1 failed: timed out after 5s"});
}

TEST_F(Timeouts, TheGroupsIsForAllItsAttemptsAndATasksIsForEach) {
  submit({job("a", {.timeout = 4s})}, {.timeout = 6s, .max_restarts = 9});
  after(4s).then({"4s: launch stacks"});
  exits("stacks");
  stops("a").then({"note: restarting all tasks, attempt 2: a: timed out after 4s", "launch a #2"});
  after(2s).then({"2s: launch stacks"});
  exits("stacks");
  stops("a").then({"group 1 failed: timed out after 6s"});
}

TEST_F(Timeouts, APauseDoesNotCountAndATimeWithNoDaemonDoes) {
  submit({job("a")}, {.timeout = 10s});
  after(2s);
  send(Pause{kFirst}).then({"pause a"});
  after(1h).then({});
  send(Pause{kFirst, false}).then({"resume a"});
  kill_daemon();
  after(3s);
  start_daemon().then({"find a"});
  after(6s).then({"5s: launch stacks"});
}

TEST_F(Timeouts, AServiceMustBeReadyInTime) {
  submit({service("db", {.ready = {.notify = true}, .ready_timeout = 3s})});
  after(4s).then({"3s: launch stacks"});
  exits("stacks");
  stops("db").then({"group 1 failed: db: not ready after 3s: it has not sent READY=1"});
}

using Stalls = Transcript;

TEST_F(Stalls, OutputFromAnyTaskBeginsANewPeriod) {
  submit({job("quiet"), job("lively")}, {.stall = 10s});
  after(7s);
  prints("lively");
  after(11s).then({"10s: launch stacks"});
  exits("stacks").then({"stop quiet: SIGTERM, kill in 10s", "stop lively: SIGTERM, kill in 10s"});
  stops("quiet");
  stops("lively").then({"group 1 failed: no output and no heartbeat for 10s"});
}

TEST_F(Stalls, TheTaskWhoseStacksDifferIsBlamed) {
  submit({job("rank", {.replicas = 2})}, {.stall = 10s});
  after(10s);
  reports("stacks", [](AttemptReport& report) { report.error_lines = {"rank.1"}; });
  exits("stacks");
  stops("rank.0");
  stops("rank.1").then({"group 1 failed: rank.1: no output and no heartbeat for 10s"});
}

TEST_F(Stalls, AWarningComesOnceForEachSilence) {
  submit({job("a")}, {.stall = 2s, .warn_on_stall = true});
  after(2s).then({"2s: note: stalled, and left running: no output and no heartbeat for 2s",
                  "2s: launch stacks"});
  exits("stacks").then({});
  after(1h).then({});
  reports("a", [&](AttemptReport& report) { report.signs.output_at = now().time; });
  after(2s).then({"2s: note: stalled, and left running: no output and no heartbeat for 2s",
                  "2s: launch stacks"});
}

TEST_F(Stalls, AWholePeriodFollowsAPauseOrANewDaemon) {
  submit({job("a")}, {.stall = 10s});
  after(9s).then({});
  send(Pause{kFirst});
  after(1h).then({});
  send(Pause{kFirst, false});
  after(9s).then({});
  restart_daemon();
  after(11s).then({"10s: launch stacks"});
}

TEST_F(Stalls, ATaskCanAskForMoreTime) {
  submit({job("a")}, {.stall = 2s});
  asks_for_time("a", 15s);
  after(16s).then({"15s: launch stacks"});
}

TEST_F(Stalls, TimeThatATaskAskedForEndsWithItsAttempt) {
  submit({job("a", {.restart = RestartPolicy::on_failure, .restart_delay = 1s})}, {.stall = 2s});
  asks_for_time("a", 15s);
  exits("a", 1);
  after(1s).then({"1s: launch a #2"});
  after(3s).then({"2s: launch stacks"});
}

TEST_F(Stalls, TimeThatATaskAskedForEndsWithTheGroupsAttempt) {
  submit({job("a")}, {.stall = 2s, .max_restarts = 1});
  asks_for_time("a", 15s);
  exits("a", 1).then(
      {"note: restarting all tasks, attempt 2: a: exited with code 1", "launch a #2"});
  after(3s).then({"2s: launch stacks"});
}

TEST_F(Stalls, TheOthersGetAWholePeriodWhenATaskThatAskedForTimeEnds) {
  submit({job("a"), job("b")}, {.stall = 2s});
  asks_for_time("a", 15s);
  after(5s).then({});
  exits("a").then({});
  after(3s).then({"2s: launch stacks"});
}

using Heartbeats = Transcript;

TEST_F(Heartbeats, OutputIsNone) {
  submit({job("a", {.heartbeat = 5s})});
  reports("a", [&](AttemptReport& report) { report.signs.beat_at = now().time; });
  after(4s);
  beats("a");
  after(4s).then({});
  prints("a");
  after(2s).then({"1s: launch stacks"});
  exits("stacks");
  stops("a").then({"group 1 failed: a: no heartbeat for 5s"});
}

TEST_F(Heartbeats, TheFirstMayTakeAsLongAsReadiness) {
  submit({job("a", {.ready_timeout = 20s, .heartbeat = 1s})});
  after(21s).then({"20s: launch stacks"});
  exits("stacks");
  stops("a").then({"group 1 failed: a: no first heartbeat within 20s"});
}

TEST_F(Heartbeats, AMissedOneStopsOnlyItsTaskIfThatIsRestarted) {
  submit({job("a", {.ready_timeout = 2s, .heartbeat = 2s, .restart = RestartPolicy::on_failure}),
          job("b")});
  after(2s).then({"2s: launch stacks"});
  exits("stacks").then({"stop a: SIGTERM, kill in 10s"});
  stops("a").then({"note: a: no first heartbeat within 2s; restarting in 100ms"});
}

TEST_F(Heartbeats, AGuardThatExpiresIsAStall) {
  submit({job("a")});
  joins("trainer", kFirst, "a");
  send(WatchGuards{member("trainer"), {.fd = 3, .shortest = 5s}})
      .then({"read the guards of trainer"});
  const GuardsRead armed{
      member("trainer"),
      {{.serial = 1, .name = "step", .deadline = now().time + 3s, .duration = 3s}}};
  send(armed).then({});
  after(3s).then({"3s: read the guards of trainer"});
  send(armed).then({"launch stacks"});
  exits("stacks").then({R"(tell trainer to leave within 5s: a: "step" took more than 3s)",
                        "stop a: SIGTERM in 5s, kill in 10s"});
}

}  // namespace
}  // namespace tether::core

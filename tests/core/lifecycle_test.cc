#include "daemon/store/codec.h"
#include "tests/core/transcript.h"

namespace tether::core {
namespace {

using Starts = Transcript;

TEST_F(Starts, ATaskWaitsUntilWhatItComesAfterIsReadyOrHasSucceeded) {
  submit({service("db", {.ready = {.notify = true}}), job("migrate", {.after = {"db"}}),
          service("web", {.after = {"migrate"}, .ready = {.port = "80"}}),
          job("tests", {.after = {"web"}})})
      .then({"launch db"});
  notifies_ready("db").then({"launch migrate"});
  exits("migrate").then({"launch web", "launch probe of web"});
  exits("probe of web").then({"launch tests"});
}

TEST_F(Starts, AFailedJobSkipsOnlyWhatComesAfterItInAGroupThatKeepsGoing) {
  submit({job("build"), job("ship", {.after = {"build"}}), job("lint")}, {.keep_going = true})
      .then({"launch build", "launch lint"});
  exits("build", 2).then({});
  exits("lint").then({"group 1 failed: build: exited with code 2"});
  EXPECT_EQ(stored(1).tasks[1].state, TaskState::skipped);
}

TEST_F(Starts, ABatchRunsNoMoreItemsAtOnceThanItMay) {
  submit({job("item", {.items = {"x", "y", "z"}})}, {.max_parallel = 2})
      .then({"launch item.0", "launch item.1"});
  exits("item.1").then({"launch item.2"});
  exits("item.0").then({});
  exits("item.2").then({"group 1 succeeded"});
}

TEST_F(Starts, AServiceThatExitsWithZeroHasFailed) {
  submit({service("db")});
  exits("db").then(
      {"group 1 failed: db: exited with code 0, but a service is to run until it is stopped"});
}

class Stops : public Transcript {
 protected:
  Stops() {
    submit({service("db", {.grace = 30s, .stop_signal = 2}), service("web", {.after = {"db"}}),
            job("tests", {.after = {"web"}})})
        .then({"launch db", "launch web", "launch tests"});
  }
};

TEST_F(Stops, ServicesStopInReverseOrderOnceTheJobsAreDone) {
  exits("tests").then({"stop web: SIGTERM, kill in 10s"});
  after(3s).then({});
  stops("web").then({"stop db: SIGINT, kill in 30s"});
  stops("db").then({"group 1 succeeded"});
}

TEST_F(Stops, TheFirstFailureStaysTheCause) {
  exits("db", 1).then({"stop tests: SIGTERM, kill in 10s"});
  after(1s);
  exits("web", 2).then({});
  stops("tests").then({"group 1 failed: db: exited with code 1"});
}

TEST_F(Stops, ASecondInterruptCanShortenTheGraceButNotLengthenIt) {
  send(Interrupt{.group = kFirst, .reason = "enough"}).then({"stop tests: SIGTERM, kill in 10s"});
  send(Interrupt{.group = kFirst, .grace = 1min}).then({});
  send(Interrupt{.group = kFirst, .grace = 2s}).then({"stop tests: SIGTERM, kill in 2s"});
  stops("tests").then({"stop web: SIGTERM, kill in 2s"});
  stops("web").then({"stop db: SIGINT, kill in 2s"});
  stops("db").then({"group 1 interrupted: enough"});
}

TEST_F(Stops, ForceKillsAllTasksAtOnce) {
  send(Interrupt{.group = kFirst, .force = true}).then({"kill tests", "kill db", "kill web"});
}

TEST_F(Stops, AProcessThatCannotBeKilledIsGivenUpOnAndNamed) {
  exits("tests").then({"stop web: SIGTERM, kill in 10s"});
  reports("web", [](AttemptReport& report) { report.survivors = {"nginx (pid 9)"}; });
  after(40s).then({"40s: stop db: SIGINT, kill in 30s"});
  stops("db").then({"group 1 failed: web: still alive 30s after SIGKILL: nginx (pid 9)"});
}

TEST_F(Stops, ANewDaemonGoesOnWithTheStopWhereItWas) {
  exits("tests");
  after(4s);
  restart_daemon().then({"find db", "find web", "stop web: SIGTERM, kill in 6s"});
  stops("web").then({"stop db: SIGINT, kill in 30s"});
}

TEST_F(Stops, ANewDaemonBlamesWhatFailedFirstWhileThereWasNone) {
  kill_daemon();
  exits("tests", 3);
  after(1s);
  exits("db", 1);
  start_daemon().then({"find db", "find web", "find tests", "stop web: SIGTERM, kill in 10s"});
  stops("web").then({"group 1 failed: tests: exited with code 3"});
}

TEST_F(Stops, ARebootLosesTheGroup) {
  reboot().then({"group 1 failed: the machine restarted while it ran"});
}

using Restarts = Transcript;

TEST_F(Restarts, TheDelayDoublesUntilTheLimitIsReached) {
  submit(
      {job("a", {.restart = RestartPolicy::on_failure, .max_restarts = 2, .restart_delay = 1s})});
  exits("a", 1).then({"note: a: exited with code 1; restarting in 1s"});
  after(1s).then({"1s: launch a #2"});
  exits("a", 1).then({"note: a: exited with code 1; restarting in 2s"});
  after(2s).then({"2s: launch a #3"});
  exits("a", 7).then({"group 1 failed: a: exited with code 7"});
}

TEST_F(Restarts, AServiceThatWasHealthyStartsAgainWithTheShortestDelay) {
  submit({service("db", {.restart = RestartPolicy::always, .restart_delay = 1s})});
  exits("db", 1);
  after(1s + 1min - 1ns).then({"1s: launch db #2"});
  exits("db", 1).then({"note: db: exited with code 1; restarting in 2s"});
  after(2s + 1min).then({"2s: launch db #3"});
  exits("db", 1).then({"note: db: exited with code 1; restarting in 1s"});
}

TEST_F(Restarts, TheDelayOutlastsTheDaemonAndStandsStillInAPause) {
  submit({job("a", {.restart = RestartPolicy::on_failure, .restart_delay = 10s})});
  exits("a", 1);
  after(4s).then({});
  restart_daemon().then({});
  send(Pause{kFirst});
  after(1h).then({});
  send(Pause{kFirst, false});
  after(1min).then({"6s: launch a #2"});
}

TEST_F(Restarts, ATaskRestartsOnRequestWithNoDelay) {
  submit({service("db"), job("a")});
  send(Restart{kFirst, "db"}).then({"stop db: SIGTERM, kill in 10s"});
  stops("db").then({"launch db #2"});
}

TEST_F(Restarts, AGroupRestartsOnceAllItsTasksHaveEnded) {
  submit({job("rank", {.replicas = 2})}, {.max_restarts = 1});
  const std::vector<int> first_ports = stored(1).run.ports;
  exits("rank.1", 1).then({"stop rank.0: SIGTERM, kill in 10s"});
  stops("rank.0").then({"note: restarting all tasks, attempt 2: rank.1: exited with code 1",
                        "launch rank.0 #2", "launch rank.1 #2"});
  EXPECT_NE(stored(1).run.ports, first_ports);
  exits("rank.0", 2).then({"stop rank.1: SIGTERM, kill in 10s"});
  stops("rank.1").then({"group 1 failed: rank.0: exited with code 2"});
}

TEST_F(Restarts, AnInterruptDuringTheStopCallsTheRestartOff) {
  submit({job("a")});
  send(Restart{kFirst}).then({"stop a: SIGTERM, kill in 10s"});
  send(Interrupt{kFirst}).then({});
  stops("a").then({"group 1 interrupted: interrupted on request"});
}

TEST_F(Restarts, NothingOfATasksAttemptIsLeftInTheNext) {
  submit({service("db", {.ready = {.notify = true}, .restart = RestartPolicy::always})});
  reports("db", [](AttemptReport& report) {
    report.notified_ready = true;
    report.status = "serving";
    report.usage.output_bytes = 99;
    report.symptom.message = "oops";
  });
  exits("db", 1);
  after(100ms).then({"100ms: launch db #2"});

  const TaskAttempt second = stored(1).attempt(0);
  const TaskAttempt fresh{.number = 2,
                          .pid = second.pid,
                          .keeper = second.keeper,
                          .started_at = now().wall,
                          .began = now().time};
  EXPECT_EQ(store::encode(Task{.attempt = second}), store::encode(Task{.attempt = fresh}));
  EXPECT_EQ(stored(1).tasks[0].earlier.at(0).output_bytes, 99);
}

TEST_F(Restarts, NothingOfAGroupsAttemptIsLeftInTheNext) {
  submit({job("a"), job("b")}, {.stall = 1s, .warn_on_stall = true, .max_restarts = 1});
  after(1s);
  exits("stacks");
  exits("a", 1);
  stops("b").then({"note: restarting all tasks, attempt 2: a: exited with code 1", "launch a #2",
                   "launch b #2"});

  EXPECT_EQ(store::encode(GroupRun{.attempt = stored(1).run.attempt}),
            store::encode(GroupRun{.attempt = {.number = 2}}));
  exits("a");
  exits("b").then({"group 1 succeeded"});
}

}  // namespace
}  // namespace tether::core

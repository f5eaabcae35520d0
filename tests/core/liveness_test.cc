// Tasks that are tested for as long as they run.
#include "tests/core/transcript.h"

namespace tether::core {
namespace {

class Live : public Transcript {
 protected:
  static TaskSpec tested(TaskSpec spec = {}) {
    spec.live = {.port = "80"};
    return service("web", std::move(spec));
  }
  Lines stops_answering() { return exits("probe of web", 3, "not alive"); }
};

TEST_F(Live, ATaskThatStopsAnsweringHasItsStacksTakenAndFails) {
  submit({tested()}).then({"launch web", "launch probe of web"});
  stops_answering().then({"launch stacks"});
  exits("stacks").then({"stop web: SIGTERM, kill in 10s"});
  stops("web").then({"group 1 failed: web: not alive"});
  EXPECT_EQ(stored(1).run.attempt.cause->kind, CauseKind::stall);
}

TEST_F(Live, ItsRestartAppliesAndEachAttemptIsTestedOnceReady) {
  submit({tested({.ready = {.port = "80"}, .restart = RestartPolicy::on_failure})});
  exits("probe of web").then({"launch probe of web"});
  stops_answering();
  exits("stacks");
  stops("web").then({"note: web: not alive; restarting in 100ms"});
  after(1s).then({"100ms: launch web #2", "100ms: launch probe of web"});
  exits("probe of web").then({"launch probe of web"});
}

TEST_F(Live, APausedTaskIsNotTested) {
  submit({tested()});
  send(Pause{kFirst, true}).then({"pause web", "kill probe of web"});
  stops_answering().then({});
  send(Pause{kFirst, false}).then({"resume web", "launch probe of web"});
}

TEST_F(Live, AFindingFromWhenThereWasNoDaemonIsCheckedAgain) {
  submit({tested()});
  restart_daemon().then({"find web", "find probe of web"});
  kill_daemon();
  stops_answering();
  start_daemon().then({"find web", "find probe of web", "launch probe of web"});
  stops_answering().then({"launch stacks"});
}

TEST_F(Live, AProbeThatIsKilledIsReplacedAndOneThatCannotTestFailsTheTask) {
  submit({tested()});
  reports("probe of web", [](AttemptReport& report) {
    report.gone = report.lost = true;
  }).then({"launch probe of web"});
  exits("probe of web", 2, "no port").then({"stop web: SIGTERM, kill in 10s"});
  stops("web").then({"group 1 failed: web: cannot tell whether it is alive: no port"});
}

TEST_F(Live, TheProbeEndsWithItsTask) {
  submit({tested()});
  exits("web", 1).then({"kill probe of web"});
  stops_answering().then({"group 1 failed: web: exited with code 1"});
}

TEST_F(Live, NeedsATest) {
  submit({service("web", {.live = Liveness{}})})
      .then({"refused: tasks.web.live: it needs a port or a command"});
}

}  // namespace
}  // namespace tether::core

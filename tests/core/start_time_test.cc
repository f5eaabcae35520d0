// Groups that wait for a time.
#include "daemon/core/rules/resubmission.h"
#include "tests/core/transcript.h"

namespace tether::core {
namespace {

using StartTime = Transcript;

TEST_F(StartTime, HoldsUpNobodyElseInTheQueue) {
  send(Submit{.spec = {.queue = "q", .priority = 9}, .tasks = {job("late")}, .delay = 2h}).then({});
  EXPECT_EQ(stored(1).run.waiting_for(), "its start time");
  submit({job("early")}, {.queue = "q"}).then({"launch early"});
  after(3h).then({});
  EXPECT_EQ(stored(1).run.waiting_for(), R"(a slot in queue "q")");
  exits("early").then({"group 2 succeeded", "launch late"});
}

TEST_F(StartTime, OutlastsTheDaemonAndTheMachine) {
  send(Submit{.tasks = {job("a")}, .delay = 100s});
  after(30s).then({});
  restart_daemon().then({});
  after(30s).then({});
  reboot().then({});
  after(1h).then({"40s: launch a"});
}

TEST_F(StartTime, ThatPassedWithoutADaemonIsMadeUpFor) {
  send(Submit{.tasks = {job("a")}, .start_at = now().wall + 1h});
  kill_daemon();
  freeze(2h);
  start_daemon().then({"launch a"});
  send(Submit{.tasks = {job("b")}, .start_at = now().wall - 1h}).then({"launch b"});
}

TEST_F(StartTime, AndAfterMustBothBeMet) {
  submit({job("a")});
  send(Submit{.tasks = {job("b")}, .after = {{kFirst, GroupState::running}}, .delay = 10s});
  send(Submit{.tasks = {job("c")}, .after = {{kFirst, GroupState::running}}, .delay = 30s});
  after(20s).then({});
  exits("a").then({"group 1 succeeded", "launch b"});
  after(20s).then({"10s: launch c"});
}

TEST_F(StartTime, IsKeptForTheRestartOfAGroupThatNeverReachedIt) {
  send(Submit{.tasks = {job("a")}, .delay = 30s});
  send(Interrupt{.group = kFirst}).then({"group 1 interrupted: interrupted on request"});
  after(10s).then({});
  send(resubmission(stored(1), "", false)).then({});
  after(1h).then({"20s: launch a"});
}

TEST_F(StartTime, HasLimits) {
  send(Submit{.tasks = {job("a")}, .start_at = now().wall + 24h * 3651})
      .then({"refused: start_at: it is more than ten years ahead"});
  send(Submit{.tasks = {job("a")}, .start_at = now().wall, .delay = 1s})
      .then({"refused: delay: a group has a start time or a delay, not both"});
}

}  // namespace
}  // namespace tether::core

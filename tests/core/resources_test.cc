#include "tests/core/transcript.h"

namespace tether::core {
namespace {

class Cleanups : public Transcript {
 protected:
  static ResourceSpec command(std::string name, std::optional<Duration> timeout = {}) {
    return {.name = std::move(name),
            .kind = ResourceKind::command,
            .command = {"tidy"},
            .timeout = timeout};
  }
  Lines add(ResourceSpec spec, std::string task = "") {
    return send(AddResource{.group = kFirst, .task = std::move(task), .spec = std::move(spec)});
  }
  ResourceId resource(const std::string& name) const {
    return core().find(kFirst)->resources->by_name.at(name);
  }
};

TEST_F(Cleanups, RunOneAtATimeNewestFirstOnceAllTasksHaveEnded) {
  submit({job("a"), job("b")}, {.cleanups = {command("declared")}});
  add(command("older"), "a").then({});
  add(command("newer")).then({});
  exits("a").then({});
  exits("b").then({"launch clean-up of newer"});
  exits("clean-up of newer").then({"launch clean-up of older"});
  exits("clean-up of older").then({"launch clean-up of declared"});
  exits("clean-up of declared").then({"group 1 succeeded"});
}

TEST_F(Cleanups, OneThatFailsFailsTheGroupAndTheRestStillRun) {
  submit({job("a")}, {.cleanups = {command("x"), command("y")}});
  exits("a");
  exits("clean-up of y", 3, "busy").then({"launch clean-up of x"});
  exits("clean-up of x")
      .then({R"(group 1 failed: the clean-up of "y" failed: exited with code 3: busy)"});
}

TEST_F(Cleanups, OneThatFailsDoesNotReplaceATasksFailure) {
  submit({job("a")}, {.cleanups = {command("x")}});
  exits("a", 1);
  exits("clean-up of x", 3).then({"group 1 failed: a: exited with code 1"});
  EXPECT_EQ(stored(1).run.attempt.cause->evidence.back(),
            R"(afterwards: the clean-up of "x" failed: exited with code 3)");
}

TEST_F(Cleanups, OneThatHangsIsKilledAndThenGivenUpOn) {
  submit({job("a")}, {.cleanups = {command("x", 5s)}});
  exits("a");
  after(1min).then({"5s: kill clean-up of x",
                    R"(35s: group 1 failed: the clean-up of "x" failed: it took more than 5s, )"
                    "and cannot be killed"});
}

TEST_F(Cleanups, TheTimeWithoutADaemonDoesNotMakeOneUnkillable) {
  submit({job("a")}, {.cleanups = {command("x", 5s)}});
  exits("a");
  after(6s).then({"5s: kill clean-up of x"});
  kill_daemon();
  after(1h);
  start_daemon();
  after(1min).then({R"(30s: group 1 failed: the clean-up of "x" failed: it took more than 5s, )"
                    "and cannot be killed"});
}

TEST_F(Cleanups, ATasksOwnRunBeforeItRestarts) {
  submit({job("a", {.restart = RestartPolicy::on_failure, .restart_delay = 1s})});
  add(command("own"), "a");
  add(command("shared"));
  exits("a", 1);
  after(2s).then({"1s: launch clean-up of own"});
  exits("clean-up of own").then({"launch a #2"});
}

TEST_F(Cleanups, AllButTheDeclaredRunBeforeTheGroupRestarts) {
  submit({job("a")}, {.max_restarts = 1, .cleanups = {command("declared")}});
  add(command("added"));
  exits("a", 1).then({"launch clean-up of added"});
  exits("clean-up of added")
      .then({"note: restarting all tasks, attempt 2: a: exited with code 1", "launch a #2"});
  exits("a").then({"launch clean-up of declared"});
}

TEST_F(Cleanups, AResourceCanBeReleasedEarlyOrKept) {
  submit({job("a")}, {.cleanups = {command("early"), command("kept")}});
  send(ReleaseResource{resource("early")}).then({"launch clean-up of early"});
  send(ReleaseResource{.id = resource("kept"), .keep = true}).then({});
  exits("a").then({});
  exits("clean-up of early").then({"group 1 succeeded"});
}

TEST_F(Cleanups, ANewDaemonFindsARunningOneAndARebootRunsItAgain) {
  submit({job("a")}, {.cleanups = {command("x")}});
  exits("a").then({"launch clean-up of x"});
  restart_daemon().then({"find clean-up of x"});
  reboot().then({"launch clean-up of x"});
  exits("clean-up of x").then({"group 1 succeeded"});
}

TEST_F(Cleanups, ACallbackIsReleasedOnlyIfItsMemberReportsItOrLeaves) {
  submit({job("a"), job("b")});
  const auto callback = [&](const std::string& owner, const std::string& name) {
    send(AddResource{.member = member(owner),
                     .spec = {.name = name, .kind = ResourceKind::callback}});
    return resource(name);
  };
  joins("leaves", kFirst, "a");
  joins("dies", kFirst, "a");
  const ResourceId withdrawn = callback("leaves", "withdrawn");
  const ResourceId reported = callback("dies", "reported");
  const ResourceId unreported = callback("dies", "unreported");
  send(Leave{member("leaves")});
  send(ReleaseResource{reported});
  exits("a");
  const auto& all = core().find(kFirst)->resources->all;
  EXPECT_EQ(all.at(withdrawn).state, ResourceState::released);
  EXPECT_EQ(all.at(reported).state, ResourceState::released);
  EXPECT_EQ(all.at(unreported).state, ResourceState::failed);
  exits("b").then({"group 1 succeeded"});
}

TEST_F(Cleanups, NoneIsAddedToAGroupThatIsStopping) {
  submit({job("a")});
  send(Interrupt{.group = kFirst, .reason = "enough"});
  add(command("late")).then({"refused: cannot add a resource to group 1: it is stopping (enough)"});
}

}  // namespace
}  // namespace tether::core

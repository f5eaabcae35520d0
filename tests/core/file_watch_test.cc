// Tasks that are restarted when their files change.
#include "daemon/core/rules/watching.h"
#include "tests/core/transcript.h"

namespace tether::core {
namespace {

class Watching : public Transcript {
 protected:
  static TaskSpec watched(TaskSpec spec = {}) {
    spec.watch = {"*.py"};
    return spec;
  }

  Lines changes(const std::string& task) {
    freeze(1ms);
    const Time at = now().time;
    freeze(1ms);
    return reports("watcher of " + task, [&](AttemptReport& report) {
      report.file_change = {at, "a.py"};
    });
  }

  static constexpr const char* kRestarting = "note: web: restarting, as a.py has changed";
  static constexpr const char* kStop = "stop web: SIGTERM, kill in 10s";
};

TEST_F(Watching, AChangeRestartsTheTaskOnceAndNoOther) {
  submit({service("db"), service("web", watched())})
      .then({"launch watcher of web", "launch db", "launch web"});
  changes("web").then({kRestarting, kStop});
  changes("web").then({});
  stops("web").then({"launch web #2"});
  reports("watcher of web", [](AttemptReport&) {}).then({});
}

TEST_F(Watching, AChangeFromBeforeTheStartRestartsNothing) {
  submit({job("make", {.kind = TaskKind::setup}), service("web", watched({.after = {"make"}}))});
  const Time written = now().time + 1s;
  after(2s);
  exits("make").then({"launch web"});
  reports("watcher of web", [&](AttemptReport& report) {
    report.file_change = {written, "a.py"};
  }).then({});
}

TEST_F(Watching, AFailedTaskWaitsForTheNextChangeOnceItsRestartsAreSpent) {
  submit({service("db"),
          service("web", watched({.restart = RestartPolicy::on_failure, .max_restarts = 1}))});
  exits("web", 1).then({"note: web: exited with code 1; restarting in 100ms"});
  after(1s).then({"100ms: launch web #2"});
  exits("web", 1).then({"note: web: exited with code 1; waiting for a change to its files"});
  restart_daemon();
  after(24h).then({});
  EXPECT_EQ(stored(1).waiting_for(1), "a change to its files");
  changes("web").then({kRestarting, "launch web #3"});
  exits("web", 1).then({"note: web: exited with code 1; restarting in 100ms"});
}

TEST_F(Watching, AJobThatSucceededKeepsItsGroupAndRunsAgain) {
  submit({job("web", watched())});
  exits("web").then({});
  changes("web").then({kRestarting, "launch web #2"});
  exits("web").then({});
  send(Interrupt{kFirst, "web"}).then({"kill watcher of web"});
  stops("watcher of web").then({"group 1 succeeded"});
}

TEST_F(Watching, AJobThatIsNotWatchedStillEndsTheGroup) {
  submit({service("web", watched()), job("test")});
  exits("test").then({kStop, "kill watcher of web"});
  stops("web").then({});
  stops("watcher of web").then({"group 1 succeeded"});
}

TEST_F(Watching, ATaskThatWasInterruptedStaysStopped) {
  submit({service("db"), service("web", watched())});
  send(Interrupt{kFirst, "web"});
  stops("web");
  changes("web").then({});
}

TEST_F(Watching, AChangeDuringAPauseWaitsForItsEnd) {
  submit({service("web", watched())});
  send(Pause{kFirst, true});
  changes("web").then({});
  send(Pause{kFirst, false}).then({"resume web", kRestarting, kStop});
}

TEST_F(Watching, AChangeWithNoDaemonIsActedOnOnce) {
  submit({service("web", watched())});
  kill_daemon();
  changes("web");
  start_daemon().then({"find web", "find watcher of web", kRestarting, kStop});
  stops("web").then({"launch web #2"});
  restart_daemon().then({"find web", "find watcher of web"});
}

TEST_F(Watching, AWatcherThatFailsIsToldOfOnceAndTriedAgain) {
  submit({service("web", watched())});
  exits("watcher of web", 1, "too many")
      .then({"note: web: its files are not watched for now: too many"});
  after(1s).then({"1s: launch watcher of web"});
  exits("watcher of web", 1, "too many").then({});
  after(5s).then({"2s: launch watcher of web"});
}

TEST_F(Watching, BadPatternsAreRefused) {
  submit({job("a", {.watch = {""}})}).then({"refused: tasks.a.watch: a pattern is empty"});
  submit({job("a", {.watch = {"!x"}})})
      .then({R"(refused: tasks.a.watch: each pattern leaves files out; add one such as "**")"});
  std::string many;
  for (int i = 0; i < 200; ++i) many += "{a,b}";
  submit({job("a", {.watch = {many}})})
      .then({"refused: tasks.a.watch: its {…} make more than 1000 patterns"});
  submit({job("a", watched({.items = {"x"}}))})
      .then({"refused: tasks.a.watch: a batch cannot watch files"});
}

TEST(WatcherProgram, GetsEachChoiceAsAPatternOfItsOwn) {
  const std::vector<std::string> argv =
      watcher_program({}, {}, {.watch = {"*.{c,h{,pp}}", "{x}", R"(\{a,b})"}}).argv;
  EXPECT_EQ(std::set(argv.begin() + 2, argv.end()),
            (std::set<std::string>{"*.c", "*.h", "*.hpp", "{x}", R"(\{a,b})"}));
}

}  // namespace
}  // namespace tether::core

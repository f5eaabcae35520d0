#include "daemon/core/rules/program.h"
#include "daemon/core/rules/ready_wait.h"
#include "daemon/core/rules/resubmission.h"
#include "tests/core/transcript.h"

namespace tether::core {
namespace {

TaskSpec edited(TaskSpec spec) {
  spec.command = {"edited"};
  return spec;
}

class Revisions : public Transcript {
 protected:
  // Leaves out the note that repeats the plan.
  static Lines without_plan(Lines done) {
    std::erase_if(done.lines, [](const std::string& line) { return line.starts_with("note: "); });
    return done;
  }
  Lines start(std::vector<TaskSpec> tasks) { return submit(std::move(tasks), settings); }
  Lines apply(std::vector<TaskSpec> tasks) {
    return without_plan(send(Apply{settings, std::move(tasks)}));
  }
  Lines scale(const std::string& task, std::uint32_t replicas) {
    return without_plan(send(Scale{kFirst, task, replicas}));
  }
  const Group& group() const { return *core().find(kFirst); }
  // As the task would get it if it started now.
  std::string variable(const std::string& task, const std::string& name) const {
    const Program program = task_program(core().settings(), group(), group().select(task).first());
    for (const std::string& entry : program.surroundings.environment) {
      if (entry.starts_with(name + "=")) return entry.substr(name.size() + 1);
    }
    return "unset";
  }

  GroupSpec settings{.name = "dev"};
  const TaskSpec db = service("db", {.ready = {.notify = true}});
  const TaskSpec web = service("web", {.after = {"db"}});
  const TaskSpec mail = service("mail");
  const TaskSpec worker = service("worker", {.replicas = 2});
};

TEST_F(Revisions, OnlyWhatHasChangedRestarts) {
  start({db, web, mail});
  notifies_ready("db");
  apply({db, web, mail}).then({});
  send(Apply{settings, {edited(db), web, mail}})
      .then({"note: restart db (command changed)", "stop db: SIGTERM, kill in 10s"});
  stops("db").then({"launch db #2"});
  apply({edited(db), web, mail}).then({});
}

TEST_F(Revisions, AllStopsComeFirstAndBothKeepToTheOrder) {
  start({db, web, service("old", {.after = {"web"}})});
  notifies_ready("db");
  apply({edited(db), edited(web), service("new", {.after = {"web"}}), mail})
      .then({"stop old: SIGTERM, kill in 10s"});
  stops("old").then({"stop web: SIGTERM, kill in 10s"});
  stops("web").then({"stop db: SIGTERM, kill in 10s"});
  stops("db").then({"launch db #2", "launch mail"});
  notifies_ready("db").then({"launch web #2", "launch new"});
  EXPECT_EQ(stored(1).run.counts.total(), 4);
}

TEST_F(Revisions, AnAttemptIsStoppedAsTheSpecSaidThatItWasStartedWith) {
  start({service("web", {.grace = 30s, .stop_signal = 3})});
  apply({service("web", {.timeout = 1s, .grace = 1s, .stop_signal = 2})})
      .then({"stop web: SIGQUIT, kill in 30s"});
  stops("web").then({"launch web #2"});
  send(Interrupt{kFirst}).then({"stop web: SIGINT, kill in 1s"});
}

TEST_F(Revisions, ARefusedOrDryOneChangesNothing) {
  start({mail});
  apply({edited(mail), service("web", {.after = {"dbb"}})})
      .then({"refused: tasks.web.after: no task \"dbb\""});
  apply({edited(mail), service("model", {.gpus = 1})})
      .then({"refused: tasks.model: it would need other GPUs than group 1 holds for it, and a live "
             "group cannot wait for them; interrupt the group first"});
  send(Apply{.spec = settings, .tasks = {edited(mail)}, .dry_run = true}).then({});
  EXPECT_EQ(stored(1).task_specs[0].command, mail.command);
}

TEST_F(Revisions, ItGoesOnUnderTheNextDaemon) {
  start({db, web});
  notifies_ready("db");
  apply({edited(db), edited(web)}).then({"stop web: SIGTERM, kill in 10s"});
  kill_daemon();
  stops("web");
  start_daemon().then({"find db", "find web", "stop db: SIGTERM, kill in 10s"});
  restart_daemon();
  stops("db").then({"launch db #2"});
  notifies_ready("db").then({"launch web #2"});
}

TEST_F(Revisions, ASecondOneMayComeWhileTheFirstStillStops) {
  start({mail, worker});
  apply({worker}).then({"stop mail: SIGTERM, kill in 10s"});
  apply({edited(mail), worker}).then({});
  stops("mail").then({"launch mail #2"});
}

TEST_F(Revisions, OnlyDeclaredVariablesCountAndOthersKeepWhatTheyInherited) {
  settings.surroundings = {.environment = {"SHLVL=1", "KEY=a"}, .declared = {"KEY"}};
  const TaskSpec own = service("own", {.env = {"KEY=mine"}});
  start({mail, own});
  settings.surroundings.environment = {"SHLVL=2", "KEY=a"};
  apply({mail, own}).then({});
  settings.surroundings.environment = {"SHLVL=2", "KEY=b"};
  send(Apply{settings, {mail, own}})
      .then({"note: restart mail ($KEY changed)", "stop mail: SIGTERM, kill in 10s"});
  EXPECT_EQ(variable("mail", "SHLVL"), "2");
  EXPECT_EQ(variable("own", "SHLVL"), "1");
}

TEST_F(Revisions, FreePortsKeepTheirNumbers) {
  settings.free_ports = {"A", "B"};
  start({worker});
  settings.free_ports = {"C", "B", "D"};
  apply({worker}).then({});
  restart_daemon();
  EXPECT_EQ(stored(1).run.ports, (std::vector{5003, 5001, 5004, 5002}));
  EXPECT_EQ(variable("worker.0", "MASTER_PORT"), "5002");
  EXPECT_FALSE(core().is_port_taken(5000));
}

TEST_F(Revisions, TemplatesGetThePortsAndTheRank) {
  settings.free_ports = {"P"};
  settings.surroundings = {.environment = {"URL=$$h:${P}", "TEXT=${P}"}, .templates = {"URL"}};
  start({service("w", {.replicas = 2, .env = {"ID=${URL}/${RANK}${NONE}"}, .templates = {"ID"}})});
  EXPECT_EQ(variable("w.1", "ID"), "$h:5000/1");
  EXPECT_EQ(variable("w.1", "TEXT"), "${P}");
}

TEST_F(Revisions, AMendedSetupTakesItsFailureBackAndStartsWhatWasSkipped) {
  settings.keep_going = true;
  const TaskSpec migrate = job("migrate", {.kind = TaskKind::setup});
  const TaskSpec app = service("app", {.after = {"migrate"}});
  start({mail, migrate, app});
  exits("migrate", 1);
  apply({mail, edited(migrate), app}).then({"launch migrate #2"});
  exits("migrate").then({"launch app"});
  EXPECT_FALSE(group().run.attempt.cause);
}

TEST_F(Revisions, ARemovedJobNeitherFailsNorEndsAGroupOfServices) {
  start({mail, job("tests")});
  apply({mail}).then({"stop tests: SIGTERM, kill in 10s"});
  stops("tests").then({});
  EXPECT_FALSE(group().run.attempt.cause);
  send(Restart{kFirst, "tests"})
      .then({"refused: nothing to restart: tests has been removed from group 1"});
  without_plan(send(Restart{kFirst})).then({"stop mail: SIGTERM, kill in 10s"});
  without_plan(stops("mail")).then({"launch mail #2"});
  EXPECT_EQ(resubmission(stored(1), "", false).tasks.size(), 1);
}

TEST_F(Revisions, ATaskThatBecomesAnotherSortIsReplaced) {
  start({mail});
  apply({service("mail", {.replicas = 2})}).then({"stop mail: SIGTERM, kill in 10s"});
  stops("mail").then({"launch mail.0", "launch mail.1"});
  EXPECT_EQ(stored(1).select("mail").size(), 2);
}

TEST_F(Revisions, AnAddedTaskStays) {
  start({mail});
  send(AddTask{kFirst, service("extra", {.request_id = "r"})}).then({"launch extra"});
  apply({mail}).then({});
}

TEST_F(Revisions, CleanUpsAndTheTimeoutFollowTheSpec) {
  const auto cleanup = [](const char* name) {
    return ResourceSpec{.name = name, .kind = ResourceKind::command, .command = {name}};
  };
  settings.cleanups = {cleanup("a"), cleanup("b")};
  start({mail});
  after(10s);
  settings.cleanups = {cleanup("b"), cleanup("c")};
  settings.timeout = 15s;
  apply({mail}).then({});
  after(6s).then({"5s: launch stacks"});
  exits("stacks");
  stops("mail").then({"launch clean-up of c"});
  exits("clean-up of c").then({"launch clean-up of b"});
  exits("clean-up of b").then({"group 1 failed: timed out after 15s"});
}

TEST_F(Revisions, ScalingTakesTheHighestAndLeavesTheRest) {
  start({worker, mail});
  scale("worker", 4).then({"launch worker.2", "launch worker.3"});
  restart_daemon();
  EXPECT_EQ(variable("worker.3", "RANK"), "3");
  scale("worker", 1)
      .then({"stop worker.3: SIGTERM, kill in 10s", "stop worker.2: SIGTERM, kill in 10s",
             "stop worker.1: SIGTERM, kill in 10s"});
  for (const char* name : {"worker.1", "worker.2", "worker.3"}) stops(name).then({});
  scale("worker", 3).then({"launch worker.1 #2", "launch worker.2 #2"});
  apply({worker, mail}).then({"stop worker.2: SIGTERM, kill in 10s"});
}

TEST_F(Revisions, AServiceWithNoReplicasLeftKeepsItsGroup) {
  start({worker});
  scale("worker", 0);
  stops("worker.0");
  stops("worker.1").then({});
  restart_daemon().then({});
  scale("worker", 1).then({"launch worker.0 #2"});
}

TEST_F(Revisions, OnlyAServiceWithReplicasScales) {
  start({worker, mail, job("ranks", {.replicas = 2})});
  scale("ranks", 3).then({"refused: cannot scale \"ranks\" of group 1: it is no service"});
  scale("worker.1", 3)
      .then({"refused: cannot scale \"worker.1\" of group 1: it is one replica; scale \"worker\""});
  scale("mail", 2).then(
      {"refused: cannot scale \"mail\" of group 1: it has no replicas; give it "
       "`replicas = 1`, and apply the file"});
  EXPECT_TRUE(
      scale("worker", UINT32_MAX).lines.at(0).starts_with("refused: 4294967295 replicas are"));
}

TEST_F(Revisions, TheWaitForReadinessIsForTheNewAttemptAndEndsIfThatKeepsFailing) {
  TaskSpec flaky = db;
  flaky.restart = RestartPolicy::always;
  start({flaky});
  notifies_ready("db");
  apply({edited(flaky)});
  const ReadyWait wait{group(), "", now().time};
  const auto outcome = [&] { return wait.check(group(), std::nullopt, now().time); };
  EXPECT_FALSE(outcome());
  stops("db");
  exits("db", 3);
  EXPECT_FALSE(outcome());
  after(60s);
  exits("db", 3);
  EXPECT_EQ(outcome().value().cause.value().exit_code, 3);
  after(1s);
  notifies_ready("db");
  EXPECT_TRUE(outcome().value().is_ready);
}

}  // namespace
}  // namespace tether::core

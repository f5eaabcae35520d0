// What a task that is added later does to its group, and gets from it.
#include "tests/core/transcript.h"

namespace tether::core {
namespace {

using AddedTask = Transcript;

TEST_F(AddedTask, NeverEndsAGroupOfServices) {
  submit({service("web")});
  send(AddTask{kFirst, job("good")}).then({"launch good"});
  exits("good").then({});
  send(AddTask{kFirst, job("bad")});
  restart_daemon();
  exits("bad", 3).then({"note: bad: exited with code 3; the other tasks run on"});
  send(AddTask{kFirst, job("stopped")});
  send(Interrupt{kFirst, "stopped"});
  stops("stopped").then({});
  EXPECT_EQ(stored(1).tasks[2].state, TaskState::failed);
  EXPECT_FALSE(stored(1).run.attempt.cause);
  exits("web", 1).then({"group 1 failed: web: exited with code 1"});
}

TEST_F(AddedTask, IsPartOfTheWorkOfAGroupWithJobs) {
  submit({job("train")});
  send(AddTask{kFirst, job("eval")});
  exits("train").then({});
  exits("eval", 1).then({"group 1 failed: eval: exited with code 1"});
}

TEST_F(AddedTask, GetsTheGroupsVariablesThatItLacks) {
  submit({service("a", {.env = {"ALL=env", "OWN=a"}}), service("b", {.env = {"ALL=env", "OWN=b"}})},
         {.surroundings = {.environment = {"ALL=inherited", "BOTH=group", "URL=group"}}});
  send(AddTask{kFirst, job("c", {.surroundings = Surroundings{.environment = {"BOTH=adder"}}})});
  EXPECT_EQ(stored(1).task_specs[2].surroundings->environment,
            (std::vector<std::string>{"BOTH=adder", "ALL=env", "URL=group"}));
}

}  // namespace
}  // namespace tether::core

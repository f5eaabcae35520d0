// What `tether restart` makes of a group that has ended.
#include "daemon/core/rules/resubmission.h"

#include "tests/core/transcript.h"

namespace tether::core {
namespace {

class Resubmission : public Transcript {
 protected:
  std::string tasks_for(const std::string& task, bool failed_only = false) {
    std::string names;
    for (const TaskSpec& spec : resubmission(stored(1), task, failed_only).tasks) {
      names += (names.empty() ? "" : " ") + spec.name + (spec.is_extra ? "(extra)" : "");
    }
    return names;
  }
};

TEST_F(Resubmission, OfOneServiceIsOfTheWholeStack) {
  submit({service("web"), service("worker"), job("seed", {.kind = TaskKind::setup})});
  send(AddTask{kFirst, job("once")});
  exits("web", 1);
  for (const char* name : {"worker", "seed", "once"}) stops(name);
  EXPECT_EQ(tasks_for("web"), "web worker seed");
  EXPECT_EQ(tasks_for("", true), "web worker seed once(extra)");
  EXPECT_EQ(tasks_for("once"), "once");
}

TEST_F(Resubmission, OfAJobHasOnlyWhatThatNeeds) {
  submit({service("db"), service("web"), job("a", {.after = {"db"}}), job("b")});
  EXPECT_EQ(tasks_for("a"), "db a");
  EXPECT_EQ(tasks_for("web"), "db web");
}

TEST_F(Resubmission, OfSomeItemsKeepsTheirNumbers) {
  submit({job("job", {.items = {"a", "b", "c", "d"}})}, {.keep_going = true});
  for (const char* name : {"job.0", "job.2"}) exits(name);
  for (const char* name : {"job.1", "job.3"}) exits(name, 1);
  send(resubmission(stored(1), "", true)).then({"launch job.1", "launch job.3"});
  send(Interrupt{.group = GroupId{2}, .task = "job.2"})
      .then({R"(refused: group 2 has no task "job.2"; it has job.1 to job.3, with gaps)"});
  exits("job.1");
  exits("job.3", 1);
  send(resubmission(stored(2), "", true)).then({"launch job.3"});
  const Group third = stored(3);
  EXPECT_EQ(third.item_of(third.select("job.3").first()), "d");
  EXPECT_FALSE(third.find_tasks("job.0"));
  EXPECT_FALSE(third.find_tasks("job.4"));
  EXPECT_EQ(third.run.origin, kFirst);
}

TEST_F(Resubmission, RemembersWhatTheGroupCameAfter) {
  submit({job("extract")}, {.name = "extract"});
  exits("extract", 1);
  send(Submit{.tasks = {job("load")}, .after = {{kFirst, GroupState::failed, "extract"}}});
  const std::vector<Predecessor> wanted = predecessors_of(stored(2).spec, stored(2).run);
  ASSERT_EQ(wanted.size(), 1U);
  EXPECT_EQ(wanted[0].name, "extract");
  GroupRun newest = stored(1).run;
  EXPECT_THROW(check_predecessor(stored(2).run, wanted[0], &newest), Refusal);
  EXPECT_THROW(check_predecessor(stored(2).run, wanted[0], nullptr), Refusal);
  newest.state = GroupState::running;
  EXPECT_NO_THROW(check_predecessor(stored(2).run, wanted[0], &newest));
  // A group that has run has had what it waited for, even if the history has lost that since.
  EXPECT_NO_THROW(check_predecessor(stored(1).run, wanted[0], nullptr));
}

}  // namespace
}  // namespace tether::core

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

TEST_F(Resubmission, RemembersWhatTheGroupCameAfter) {
  submit({job("extract")}, {.name = "extract"});
  exits("extract", 1);
  send(Submit{.tasks = {job("load")}, .after = {{kFirst, GroupState::failed, "extract"}}});
  const std::vector<Predecessor> wanted = predecessors_of(stored(2));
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

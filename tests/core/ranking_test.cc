#include "daemon/core/rules/ranking.h"

#include <gmock/gmock.h>

#include <csignal>

namespace tether::core {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Symptom error(std::string message, Duration at, Victim victim = Victim::no) {
  return {.message = std::move(message),
          .is_explicit = true,
          .printed_at = WallTime{at},
          .victim = victim};
}

// Four running ranks. Times count from their start.
class Ranking : public testing::Test {
 protected:
  Ranking() { add({.name = "rank", .replicas = 4}); }

  void add(TaskSpec spec) {
    const TaskRange added = group.add_tasks(std::move(spec));
    for (TaskIndex task = added.begin; task < added.end; ++task) {
      group.tasks[task].state = TaskState::running;
      prints(task, 0s);
    }
  }

  void prints(TaskIndex task, Duration at) {
    GroupWatch watch = *group.watch;
    watch.tasks[task].signs.output_at = Time{at};
    group.watch = Owned<Watchdog, GroupWatch>{std::move(watch)};
  }

  void exits(TaskIndex index, int code, Duration at, Symptom symptom = {}) {
    TaskAttempt& task = group.attempt(index);
    group.tasks[index].state = TaskState::stopping;
    task.exit = Exit{.code = code, .at = Time{at}, .wall = WallTime{at}};
    task.symptom = std::move(symptom);
    if (code == 0) return;
    task.failure =
        Cause{.task = group.task_name(index), .exit_code = code, .message = task.symptom.message};
    task.failed_at = Time{at};
    if (!group.run.attempt.deciding_task) group.run.attempt.deciding_task = index;
  }

  void falls_victim(TaskIndex index, Duration at, Victim sort = Victim::cut_off) {
    exits(index, 1, at + 100ms, error("lost port " + std::to_string(index), at, sort));
  }

  void is_stopped(TaskIndex index, Duration at, Symptom symptom = {}) {
    TaskAttempt& task = group.attempt(index);
    task.stop.told_at = Time{at};
    task.exit = Exit{.signal = SIGTERM, .at = Time{at + 1s}, .wall = WallTime{at + 1s}};
    task.symptom = std::move(symptom);
  }

  Cause cause() const { return rank_failures(group); }

  Group group;
};

TEST_F(Ranking, AFirstFailureThatIsNoVictimsIsTheCauseAtOnce) {
  exits(2, 3, 60s, error("bad row", 59s));
  EXPECT_FALSE(awaits_culprit(group));
  falls_victim(0, 58s);
  EXPECT_EQ(cause().task, "rank.2");
  EXPECT_THAT(cause().evidence, ElementsAre("rank.0 is a victim: lost port 0"));
}

TEST_F(Ranking, WaitsForACulpritThatExitsAfterItsVictims) {
  falls_victim(0, 60s);
  falls_victim(1, 60s);
  EXPECT_TRUE(awaits_culprit(group));
  exits(3, 7, 62s, error("bad row", 62s));
  EXPECT_FALSE(awaits_culprit(group));
  EXPECT_EQ(cause().task, "rank.3");
  EXPECT_EQ(cause().exit_code, 7);
}

TEST_F(Ranking, OfTwoThatFailedByThemselvesTakesTheFirstToPrint) {
  falls_victim(0, 60s);
  exits(1, 1, 61s, error("later", 61s));
  exits(2, 1, 62s, error("sooner", 59s));
  EXPECT_EQ(cause().task, "rank.2");
}

TEST_F(Ranking, NamesACulpritThatTheStopFoundExiting) {
  falls_victim(0, 60s);
  is_stopped(1, 65s, error("survived", 57s));
  is_stopped(2, 65s, error("bad row", 59s));
  EXPECT_EQ(cause().task, "rank.2");
  EXPECT_EQ(cause().message, "bad row");
}

TEST_F(Ranking, ADeathOutweighsAnErrorThatMayHaveBeenHandled) {
  falls_victim(0, 60s);
  exits(1, 137, 61s);
  is_stopped(2, 61s, error("handled", 59s));
  EXPECT_EQ(cause().task, "rank.1");
}

TEST_F(Ranking, AnErrorPrintedAfterTheStopAccusesNobody) {
  falls_victim(0, 60s);
  is_stopped(1, 65s, error("closed file", 65500ms));
  EXPECT_EQ(cause().task, "rank.0");
  EXPECT_THAT(cause().evidence, Contains(HasSubstr("thin")));
}

TEST_F(Ranking, AnEarlyExitIsMeasuredAgainstTheVictimsErrorsNotTheirExits) {
  exits(2, 0, 59s);
  exits(0, 1, 63s, error("lost", 62s, Victim::cut_off));
  exits(1, 1, 64s, error("lost", 60s, Victim::cut_off));
  EXPECT_EQ(cause().task, "rank.2");
  EXPECT_EQ(cause().kind, CauseKind::early_exit);
}

TEST_F(Ranking, OfTwoEarlyExitsTakesTheNearerToTheTrouble) {
  exits(1, 0, 58500ms);
  exits(2, 0, 59900ms);
  falls_victim(0, 60s);
  EXPECT_EQ(cause().task, "rank.2");
}

TEST_F(Ranking, AReplicaThatFinishedLongBeforeIsInnocent) {
  exits(1, 0, 57s);
  falls_victim(0, 60s);
  EXPECT_EQ(cause().task, "rank.0");
}

TEST_F(Ranking, ARefusedConnectionAccusesNeitherASuccessNorASilence) {
  exits(1, 0, 60s);
  falls_victim(0, 60s, Victim::refused);
  EXPECT_EQ(cause().task, "rank.0");
  EXPECT_THAT(stuck_suspects(group), IsEmpty());
}

TEST_F(Ranking, ASetupThatEndsIsNoEarlyExit) {
  add({.name = "migrate", .kind = TaskKind::setup});
  exits(4, 0, 60s);
  falls_victim(0, 60s);
  EXPECT_EQ(cause().task, "rank.0");
}

TEST_F(Ranking, AGroupThatKeepsGoingDoesNotBlameWhatCameMuchLater) {
  group.spec.keep_going = true;
  falls_victim(0, 60s);
  exits(1, 0, 1h);
  exits(2, 3, 1h, error("bad row", 1h));
  EXPECT_EQ(cause().task, "rank.0");
}

TEST_F(Ranking, ItemsOfABatchAreNotRanked) {
  group.run.is_batch = true;
  falls_victim(0, 60s);
  EXPECT_FALSE(awaits_culprit(group));
  exits(1, 3, 60s);
  EXPECT_EQ(cause().task, "rank.0");
}

TEST_F(Ranking, SuspectsOnlyTheSilentReplicasOfAVictimThatWasCutOff) {
  add({.name = "db", .kind = TaskKind::service});
  falls_victim(0, 60s);
  falls_victim(1, 60s);
  prints(2, 62s);
  EXPECT_THAT(stuck_suspects(group), ElementsAre(3));
}

TEST_F(Ranking, NamesTheStuckTaskUnlessItWasASlowVictim) {
  falls_victim(0, 60s, Victim::waited);
  group.run.attempt.stuck_task = 3;
  is_stopped(3, 65s, error("bad row", 65500ms));
  EXPECT_EQ(cause().task, "rank.3");
  EXPECT_EQ(cause().kind, CauseKind::stall);
  EXPECT_THAT(cause().evidence, Contains(HasSubstr("bad row")));
  is_stopped(3, 65s, error("lost", 60s, Victim::waited));
  EXPECT_EQ(cause().task, "rank.0");
}

TEST_F(Ranking, SaysWhenSomeOrAllFailedAlike) {
  falls_victim(1, 60s, Victim::refused);
  falls_victim(0, 60s, Victim::refused);
  EXPECT_THAT(cause().evidence, ElementsAre("rank.0 failed alike", HasSubstr("thin")));
  falls_victim(2, 60s, Victim::refused);
  falls_victim(3, 60s, Victim::refused);
  EXPECT_EQ(cause().task, "rank.1");
  EXPECT_THAT(cause().evidence, ElementsAre(HasSubstr("all 4 tasks failed alike")));
}

}  // namespace
}  // namespace tether::core

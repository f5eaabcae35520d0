#include "daemon/helpers/stacks/compare.h"

#include <gmock/gmock.h>

#include "daemon/helpers/stacks/output.h"

namespace tether::stacks {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Frame library(const char* function) {
  return {function, "/env/lib/python3.11/site-packages/torch/x.py", 9};
}
Frame own(const char* function, unsigned line) { return {function, "/app/train.py", line}; }

Thread in_collective(const char* step = "gloo::waitRecv()") {
  return {.state = 'S',
          .native = {{step}, {"c10d::Work::wait(long)"}, {"main"}},
          .python = {library("all_reduce"), library("wrapper"), own("train", 40)}};
}
Thread loading(unsigned line = 31) { return {.state = 'S', .python = {own("load_batch", line)}}; }
Thread receiving() {
  return {.state = 'S', .blocked = Blocked::socket, .python = {own("receive", 12)}};
}

Process process(Thread main, pid_t pid = 10, pid_t parent = 1) {
  return {.id = {pid},
          .parent = parent,
          .name = "job",
          .threads = {std::move(main)},
          .is_examined = true,
          .is_complete = true};
}

std::vector<Task> ranks(const std::vector<Thread>& threads) {
  std::vector<Task> tasks;
  tasks.reserve(threads.size());
  for (const Thread& thread : threads)
    tasks.push_back({"rank." + std::to_string(tasks.size()), {process(thread)}});
  return tasks;
}

TEST(Compare, MergesRanksInOneCollectiveAndPutsTheOddOneFirst) {
  const std::vector<Task> tasks =
      ranks({in_collective(), loading(), in_collective("gloo::waitSend()")});
  const Comparison comparison = compare(tasks);
  EXPECT_EQ(comparison.odd_task, "rank.1");
  EXPECT_THAT(comparison.evidence, ElementsAre("rank.1 is in load_batch (train.py:31)",
                                               "rank.0, rank.2 are in all_reduce (train.py:40)"));
  EXPECT_TRUE(comparison.groups[0].odd);
  EXPECT_FALSE(comparison.groups[1].odd);
}

TEST(Compare, NativeRanksThatPollInOneCollectiveAreEqual) {
  const auto polling = [](const char* step, char state) {
    return Thread{.state = state, .native = {{step}, {"PMPI_Allreduce"}, {"main", "job.c", 7}}};
  };
  EXPECT_THAT(compare(ranks({polling("sched_yield", 'R'), polling("progress", 'S')})).evidence,
              ElementsAre("rank.0, rank.1 are in PMPI_Allreduce (job.c:7)"));
}

TEST(Compare, OfTwoTheOneThatDoesNotWaitIsOdd) {
  EXPECT_EQ(compare(ranks({loading(), in_collective()})).odd_task, "rank.0");
  EXPECT_EQ(compare(ranks({receiving(), loading()})).odd_task, "rank.1");
  EXPECT_EQ(compare(ranks({receiving(), in_collective()})).odd_task, "rank.0");
  EXPECT_EQ(compare(ranks({loading(30), loading(31)})).odd_task, "");
}

TEST(Compare, TheOnlyOneThatWaitsIsNotBlamed) {
  const std::vector<Task> tasks = ranks({in_collective(), loading(), loading()});
  const Comparison comparison = compare(tasks);
  EXPECT_EQ(comparison.odd_task, "");
  EXPECT_EQ(comparison.evidence[0], "rank.1, rank.2 are in load_batch (train.py:31)");
}

TEST(Compare, ManyThatWaitInAnUnknownWayAreNotBlamedForOneOnASocket) {
  EXPECT_EQ(compare(ranks({loading(), receiving(), loading()})).odd_task, "rank.1");
}

TEST(Compare, ARankThatWaitsForItsDeviceWaitsForTheOthers) {
  const Thread spinning{
      .state = 'R', .native = {{"cuStreamSynchronize"}}, .python = {own("train", 44)}};
  EXPECT_EQ(compare(ranks({spinning, receiving()})).odd_task, "rank.1");
}

TEST(Compare, NobodyIsOddIfAllAreAlikeOrAllDiffer) {
  EXPECT_EQ(compare(ranks({loading(), loading(), loading()})).odd_task, "");
  EXPECT_EQ(compare(ranks({loading(1), loading(2), loading(3)})).odd_task, "");
  EXPECT_EQ(compare(ranks({loading(1), loading(2), loading(1)})).odd_task, "rank.1");
  EXPECT_EQ(compare(ranks({loading()})).odd_task, "rank.0");
}

TEST(Compare, ARankThatWasStoppedInTheCollectiveIsOdd) {
  Thread stopped = in_collective();
  stopped.state = 'T';
  EXPECT_EQ(compare(ranks({in_collective(), stopped})).odd_task, "rank.1");
}

TEST(Compare, LooksPastAShellAndIgnoresHelpers) {
  std::vector<Task> tasks = ranks({in_collective(), in_collective(), loading()});
  for (Task& task : tasks)
    task.processes.insert(task.processes.begin(), process({.blocked = Blocked::child}, 1, 0));
  tasks[0].processes.push_back(process(receiving(), 11, 10));
  EXPECT_EQ(compare(tasks).groups.size(), 2U);
  EXPECT_EQ(compare(tasks).odd_task, "rank.2");
}

TEST(Compare, FindsAHangOnAnotherThread) {
  std::vector<Task> tasks = ranks({loading(1), loading(1), loading(1)});
  for (Task& task : tasks)
    task.processes[0].threads.push_back(task.name == "rank.2" ? loading() : receiving());
  EXPECT_EQ(compare(tasks).odd_task, "rank.2");
}

TEST(Compare, AServiceBesideTheRanksIsNotBlamed) {
  std::vector<Task> tasks = ranks({in_collective(), loading(), in_collective()});
  tasks.push_back({"db", {process(receiving())}});
  EXPECT_EQ(compare(tasks).odd_task, "rank.1");
  tasks.erase(tasks.begin() + 1);
  EXPECT_EQ(compare(tasks).odd_task, "");
}

TEST(Compare, ATaskIsNotOddForLackOfTime) {
  std::vector<Task> tasks = ranks({in_collective(), in_collective(), {.state = 'S'}});
  tasks[2].processes[0].is_examined = false;
  EXPECT_EQ(compare(tasks).odd_task, "");
}

TEST(Compare, TheEvidenceStaysShort) {
  std::vector<Thread> threads(100, in_collective());
  EXPECT_THAT(compare(ranks(threads)).evidence[0], HasSubstr("rank.2 and 97 more are in"));
  for (unsigned line = 0; line < 9; ++line) threads[line] = loading(line);
  EXPECT_EQ(compare(ranks(threads)).evidence.size(), 5U);
}

TEST(Output, StaysWithinItsLimitAndSaysSo) {
  std::vector<Thread> threads;
  for (unsigned line = 0; line < 20; ++line) {
    threads.push_back({.native = {{std::string(500'000, 'f') + "\xff", "a.c", line}}});
  }
  const std::vector<Task> tasks = ranks(threads);
  const std::string json = to_json(compare(tasks).groups, {});
  EXPECT_LE(json.size(), kLargestOutput);
  EXPECT_NE(json.find("\"rank.19\""), std::string::npos);
  EXPECT_NE(json.find("left out"), std::string::npos);
}

}  // namespace
}  // namespace tether::stacks

// Batches whose items come later, and the rules that hold an item back or time it out.

#include <gmock/gmock.h>

#include "daemon/core/rules/items.h"
#include "tests/core/transcript.h"

namespace tether::core {
namespace {

using testing::ElementsAre;

class OpenBatch : public Transcript {
 protected:
  void open(GroupSpec spec = {.max_parallel = 1}) {
    send(Submit{
             .spec = std::move(spec), .tasks = {job("item", {.items = {"a"}})}, .more_items = true})
        .then({"launch item.0"});
  }
  Lines add(std::uint64_t offset, std::vector<std::string> items, bool is_last = false) {
    return send(AddItems{kFirst, offset, std::move(items), is_last});
  }
};

TEST_F(OpenBatch, WaitsForItsLastItem) {
  open();
  exits("item.0").then({});
  add(1, {"b"}).then({"launch item.1"});
  exits("item.1").then({});
  add(2, {}, true).then({"group 1 succeeded"});
  EXPECT_THAT(stored(1).task_specs[0].items, ElementsAre("a", "b"));
}

TEST_F(OpenBatch, TakesAnItemThatIsSentAgainOnlyOnce) {
  open();
  add(1, {"b", "c"}).then({});
  restart_daemon().then({"find item.0"});
  add(1, {"b", "c", "d"}, true).then({});
  add(1, {"b", "c", "d"}, true).then({});
  EXPECT_THAT(stored(1).task_specs[0].items, ElementsAre("a", "b", "c", "d"));
  add(4, {"e"}).then({"refused: cannot add items to group 1: its input has ended"});
  add(5, {}).then({"refused: offset: 5 is past the 4 items of group 1"});
}

TEST_F(OpenBatch, KeepsItsItemsApartFromATaskThatIsAddedBetweenThem) {
  open({});
  send(AddTask{kFirst, job("other")}).then({"launch other"});
  add(1, {"b"}).then({"launch item.1"});
  const Group group = stored(1);
  EXPECT_EQ(group.task_name(1), "other");
  EXPECT_EQ(group.item_of(2), "b");
  send(AddTask{kFirst, job("last", {.after = {"item"}})})
      .then({"refused: tasks.last.after: more items may come for \"item\", so nothing can follow "
             "it yet"});
}

TEST_F(OpenBatch, RunsWhatCameBeforeAnErrorOfItsInputAndThenFails) {
  open();
  send(AddItems{kFirst, 1, {"b"}, true, "stdin:3: bad"}).then({});
  exits("item.0").then({"launch item.1"});
  restart_daemon();
  exits("item.1").then({"group 1 failed: its input broke off: stdin:3: bad"});
  EXPECT_EQ(stored(1).run.exit_code(), 125);
}

TEST_F(OpenBatch, SkipsWhatComesDuringAStopAndSaysThatItIsNotWhole) {
  open();
  send(Interrupt{kFirst});
  add(1, {"b"}).then({});
  stops("item.0");
  const Group group = stored(1);
  EXPECT_EQ(group.tasks[1].state, TaskState::skipped);
  EXPECT_THAT(group.run.attempt.notes, ElementsAre(testing::HasSubstr("only the first 2 items")));
}

using Items = Transcript;

TEST_F(Items, TakeNoMemoryUntilTheyStart) {
  submit({job("item", {.items = {"a", "b", "c"}})}, {.max_parallel = 1});
  restart_daemon();
  send(Interrupt{kFirst});
  EXPECT_FALSE(core().find(kFirst)->tasks.is_written(2));
  EXPECT_EQ(core().find(kFirst)->run.counts.skipped, 2);
}

TEST_F(Items, GetTheLowestSlotThatIsFree) {
  TaskSpec batch = job("item", {.items = {"a", "b", "c", "d"}});
  batch.command = {"use", "{%}", "{#}"};
  submit({batch}, {.max_parallel = 3});
  restart_daemon();
  exits("item.1").then({"launch item.3"});
  EXPECT_THAT(item_argv({}, stored(1), 2), ElementsAre("use", "3", "3"));
  EXPECT_THAT(item_argv({}, stored(1), 3), ElementsAre("use", "2", "4"));
}

TEST_F(Items, TimeOutByTheMedianOnceThreeHaveSucceeded) {
  submit({job("item", {.items = {"a", "b", "c", "d"}, .timeout_percent = 300})});
  after(2s);
  exits("item.0");
  exits("item.1");
  after(58s).then({});
  restart_daemon();
  exits("item.2");
  after(1ms).then({"0s: launch stacks"});
  exits("stacks").then({"stop item.3: SIGTERM, kill in 10s"});
  stops("item.3").then({"group 1 failed: item.3: timed out after 6s, where the median is 2s"});
}

TEST_F(Items, ThatTakeNoTimeStillGetASecond) {
  submit({job("item", {.items = {"a", "b", "c", "d"}, .timeout_percent = 300})});
  for (const char* name : {"item.0", "item.1", "item.2"}) exits(name).then({});
  after(2s).then({"1s: launch stacks"});
}

TEST_F(Items, WaitForFreeMemoryAndLeaveNewOnesTimeToTakeTheirs) {
  set_free_memory(1ULL << 30);
  submit({job("item", {.items = {"a", "b", "c"}})}, {.min_free_memory = 2ULL << 30})
      .then({"note: item.0 waits for 2 GiB of free memory; there is 1 GiB"});
  after(10s).then({});
  EXPECT_EQ(core().find(kFirst)->waiting_for(0), "free memory");
  set_free_memory(5ULL << 30);
  after(5s).then({"250ms: launch item.0", "250ms: launch item.1", "2.3s: launch item.2"});
}

TEST_F(Items, DoNotWaitForMoreMemoryThanThereIs) {
  submit({job("a")}, {.min_free_memory = 1ULL << 40})
      .then(
          {"group 1 failed: its tasks wait for 1 TiB of free memory, and there is 16 GiB in all"});
}

}  // namespace
}  // namespace tether::core

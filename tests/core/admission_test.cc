#include <fmt/format.h>

#include <random>

#include "tests/core/transcript.h"

namespace tether::core {
namespace {

using Queues = Transcript;

TEST_F(Queues, RunAsManyGroupsAsTheyHaveSlots) {
  submit({job("a")}, {.queue = "q"}).then({"launch a"});
  submit({job("b")}, {.queue = "q"}).then({});
  submit({job("c")}, {.queue = "q"}).then({});
  submit({job("elsewhere")}, {.queue = "other"}).then({"launch elsewhere"});
  exits("a").then({"group 1 succeeded", "launch b"});
  send(SetQueue{.name = "q", .slots = 2}).then({"launch c"});
}

TEST_F(Queues, GoByPriorityAndThenByAge) {
  submit({job("a")}, {.queue = "q"});
  submit({job("low")}, {.queue = "q", .priority = -1});
  submit({job("old")}, {.queue = "q"});
  submit({job("new")}, {.queue = "q"});
  submit({job("high")}, {.queue = "q", .priority = 1});
  exits("a").then({"group 1 succeeded", "launch high"});
  exits("high").then({"group 5 succeeded", "launch old"});
  exits("old").then({"group 3 succeeded", "launch new"});
  exits("new").then({"group 4 succeeded", "launch low"});
}

TEST_F(Queues, StartNothingWhilePausedEvenUnderANewDaemon) {
  send(SetQueue{.name = "q", .paused = true});
  submit({job("a")}, {.queue = "q"}).then({});
  restart_daemon().then({});
  EXPECT_EQ(core().find(kFirst)->run.waiting_for(), R"(queue "q", which is paused)");
  send(SetQueue{.name = "q", .paused = false}).then({"launch a"});
}

TEST_F(Queues, AGroupThatComesAfterAnotherHoldsUpNobody) {
  submit({job("a")});
  submit({job("b")}, {.queue = "q"}, {1}).then({});
  submit({job("c")}, {.queue = "q"}).then({"launch c"});
  exits("a").then({"group 1 succeeded"});
  exits("c").then({"group 3 succeeded", "launch b"});
}

TEST_F(Queues, AFailureEndsAllThatWasToComeAfter) {
  submit({job("a")});
  submit({job("b")}, {}, {1});
  submit({job("c")}, {}, {2});
  exits("a", 1).then({"group 1 failed: a: exited with code 1",
                      "group 2 interrupted: it was to come after group 1, which failed",
                      "group 3 interrupted: it was to come after group 2, which was interrupted"});
  submit({job("d")}, {}, {1})
      .then({"group 4 interrupted: it was to come after group 1, which failed"});
}

TEST_F(Queues, StartNothingWhileAllTheirGroupsAreInterrupted) {
  submit({job("a")}, {.queue = "q"});
  submit({job("b")}, {.queue = "q"});
  submit({job("c")}, {.queue = "q"}, {2});
  send(InterruptAll{{{.group = kFirst}, {.group = GroupId{2}}, {.group = GroupId{3}}}})
      .then({"stop a: SIGTERM, kill in 10s", "group 2 interrupted: interrupted on request",
             "group 3 interrupted: interrupted on request"});
  stops("a").then({"group 1 interrupted: interrupted on request"});
}

TEST_F(Queues, AreRemovedForGoodOnceTheyHaveNoLiveGroup) {
  send(SetQueue{.name = "q", .slots = 3});
  submit({job("a")}, {.queue = "q"});
  send(RemoveQueue{"q"})
      .then({R"(refused: cannot remove queue "q": it has 1 live group; )"
             "`tether interrupt --queue` ends it"});
  exits("a");
  send(RemoveQueue{"q"}).then({});
  restart_daemon();
  send(RemoveQueue{"q"}).then({R"(refused: there is no queue "q")"});
}

using Gpus = Transcript;

TEST_F(Gpus, NoSmallRequestOvertakesABigOne) {
  submit({job("a", {.gpus = 2})}).then({"launch a on GPU 0,1"});
  submit({job("big", {.gpus = 4})}).then({});
  submit({job("small", {.gpus = 1})}).then({});
  submit({job("none")}).then({"launch none"});
  exits("a").then({"group 1 succeeded", "launch big on GPU 0,1,2,3"});
  exits("big").then({"group 2 succeeded", "launch small on GPU 0"});
}

TEST_F(Gpus, ThoseBehindMoveUpWhenAWaitingGroupIsInterrupted) {
  submit({job("a", {.gpus = 2})});
  submit({job("big", {.gpus = 4})});
  submit({job("small", {.gpus = 1})});
  send(Interrupt{GroupId{2}})
      .then({"launch small on GPU 2", "group 2 interrupted: interrupted on request"});
}

TEST_F(Gpus, TheItemsOfABatchTakeTurns) {
  submit({job("item", {.gpus = 2, .items = {"x", "y", "z"}})})
      .then({"launch item.0 on GPU 0,1", "launch item.1 on GPU 2,3"});
  exits("item.1").then({"launch item.2 on GPU 2,3"});
}

TEST_F(Gpus, AProcessThatCannotBeKilledKeepsItsOwnUntilItIsGone) {
  submit({job("stuck", {.gpus = 1})});
  send(Interrupt{.group = kFirst, .force = true}).then({"kill stuck"});
  after(30s).then({"30s: group 1 interrupted: interrupted on request"});
  submit({job("three", {.gpus = 3})}).then({"launch three on GPU 1,2,3"});
  submit({job("one", {.gpus = 1})}).then({});
  stops("stuck").then({"launch one on GPU 0"});
}

TEST_F(Gpus, ANewListStartsWhatFitsAndFailsWhatNeverWill) {
  submit({job("a", {.gpus = 1})});
  submit({job("big", {.gpus = 4})});
  submit({job("small", {.gpus = 1})}).then({});
  send(Reconfigure{.gpus = {"0", "7"}})
      .then({"launch small on GPU 7",
             "group 2 failed: the group needs 4 GPUs at once, and this daemon has 2; `gpus` in "
             "tetherd.toml lists the devices, which otherwise come from the NVIDIA driver"});
}

TEST_F(Gpus, ATaskThatIsAddedToAQueuedGroupIsWaitedFor) {
  submit({job("a", {.gpus = 1})});
  submit({job("b", {.gpus = 3})});
  submit({job("c", {.gpus = 1})});
  send(AddTask{GroupId{3}, job("added", {.gpus = 1})}).then({});
  exits("a").then({"group 1 succeeded"});
  exits("b").then({"group 2 succeeded", "launch c on GPU 0", "launch added on GPU 1"});
}

TEST_F(Gpus, ATaskThatIsAddedToARunningGroupCannotWait) {
  submit({job("a", {.gpus = 1})});
  submit({job("b", {.gpus = 2})});
  send(AddTask{kFirst, job("two", {.gpus = 2})})
      .then({"refused: too few GPUs are free now, and a task that is added cannot wait for them; "
             "submit it as a group of its own"});
  send(AddTask{kFirst, job("one", {.gpus = 1})}).then({"launch one on GPU 3"});
}

// The rules of admission at their plainest: after each change, walk all the groups that wait.
struct PlainAdmission {
  struct Entry {
    std::string queue;
    int priority = 0;
    std::uint32_t wanted = 0;
    std::vector<int> after;
    GroupState state = GroupState::queued;
    std::vector<std::string> gpus;
  };

  std::map<int, Entry> groups;
  std::map<std::string, QueueSettings> queues;
  std::vector<std::string> gpus{"0", "1", "2", "3"};

  void decide() {
    while (end_followers_of_failures() || walk()) {
    }
  }

  bool end_followers_of_failures() {
    bool has_changed = false;
    for (auto& [id, group] : groups) {
      for (const int other : group.after) {
        if (group.state != GroupState::queued || groups[other].state <= GroupState::succeeded) {
          continue;
        }
        group.state = GroupState::interrupted;
        has_changed = true;
      }
    }
    return has_changed;
  }

  bool walk() {
    std::map<std::string, std::uint32_t> taken_slots;
    std::vector<std::string> free = gpus;
    std::multimap<int, Entry*, std::greater<>> waiting;
    const auto has_succeeded = [&](int id) { return groups[id].state == GroupState::succeeded; };
    for (auto& [id, group] : groups) {
      if (group.state == GroupState::running) {
        ++taken_slots[group.queue];
        for (const std::string& gpu : group.gpus) std::erase(free, gpu);
      } else if (group.state == GroupState::queued &&
                 std::ranges::all_of(group.after, has_succeeded)) {
        waiting.emplace(group.priority, &group);
      }
    }
    bool has_changed = false;
    bool gpus_are_awaited = false;
    for (const auto& [priority, group] : waiting) {
      const QueueSettings& queue = queues[group->queue];
      if (!group->queue.empty() && (queue.paused || taken_slots[group->queue]++ >= queue.slots)) {
        continue;
      }
      if (group->wanted > gpus.size()) {
        group->state = GroupState::failed;
      } else if (group->wanted > 0 && (gpus_are_awaited || group->wanted > free.size())) {
        gpus_are_awaited = true;
        continue;
      } else {
        group->state = GroupState::running;
        group->gpus.assign(free.begin(), free.begin() + group->wanted);
        free.erase(free.begin(), free.begin() + group->wanted);
      }
      has_changed = true;
    }
    return has_changed;
  }
};

// Does the same random thing to both.
void change_at_random(std::mt19937& random, Machine& machine, PlainAdmission& plain) {
  const auto below = [&](std::size_t bound) { return static_cast<int>(random() % bound); };
  const int count = static_cast<int>(plain.groups.size());
  const int some = count > 0 ? 1 + below(count) : 0;
  const int action = count > 0 ? below(20) : 0;
  if (action < 8) {
    PlainAdmission::Entry& group = plain.groups[count + 1];
    group.queue = std::array{"", "p", "q"}[below(3)];
    group.priority = below(3);
    group.wanted = below(plain.gpus.size() + 1);
    if (count > 0 && below(4) == 0) group.after = {some};
    machine.submit({job(fmt::format("job{}", count + 1), {.gpus = group.wanted})},
                   {.queue = group.queue, .priority = group.priority}, group.after);
  } else if (action < 15) {
    for (int id = some; id <= count; ++id) {
      if (plain.groups[id].state != GroupState::running) continue;
      const int code = below(4) == 0 ? 1 : 0;
      plain.groups[id].state = code == 0 ? GroupState::succeeded : GroupState::failed;
      machine.exits(fmt::format("job{}", id), code);
      break;
    }
  } else if (action == 15) {
    if (plain.groups[some].state != GroupState::queued) return;
    plain.groups[some].state = GroupState::interrupted;
    machine.send(Interrupt{GroupId(some)});
  } else if (action < 18) {
    const std::string name = below(2) == 0 ? "p" : "q";
    const QueueSettings& queue = plain.queues[name] = {1U + below(3), below(4) == 0};
    machine.send(SetQueue{name, queue.slots, queue.paused});
  } else if (action == 18) {
    plain.gpus = {"0", "1", "2", "3", "4"};
    plain.gpus.resize(1 + below(5));
    machine.send(Reconfigure{.gpus = plain.gpus});
  } else {
    machine.restart_daemon();
  }
}

TEST(AdmissionAtRandom, DecidesAsAWalkOfTheWholeQueueWould) {
  for (unsigned seed = 1; seed <= 40; ++seed) {
    std::mt19937 random{seed};
    World world;
    Machine machine{world};
    PlainAdmission plain;
    for (int step = 0; step < 80; ++step) {
      change_at_random(random, machine, plain);
      plain.decide();
      for (const auto& [id, expected] : plain.groups) {
        const Group* group = machine.core().find(GroupId(id));
        const bool agrees = group == nullptr ? has_ended(expected.state)
                                             : group->run.state == expected.state &&
                                                   group->run.placement->gpus == expected.gpus;
        ASSERT_TRUE(agrees) << "seed " << seed << ", step " << step << ": group " << id
                            << " should be " << name_of(expected.state);
      }
    }
  }
}

}  // namespace
}  // namespace tether::core

// Which groups `tether restart --chain` takes.
#include "daemon/core/rules/chain.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace tether::core {
namespace {

class Chain : public testing::Test {
 protected:
  // The next group, from 1 on.
  void add(GroupState state, const std::vector<std::uint64_t>& after = {},
           std::uint64_t origin = 0) {
    GroupRun& run = runs_.emplace_back(GroupRun{.id = GroupId{runs_.size() + 1}, .state = state});
    if (origin != 0) run.origin = GroupId{origin};
    GroupSpec& spec = specs_.emplace_back();
    for (const std::uint64_t id : after) spec.after.push_back({GroupId{id}});
  }

  // "1 (2) 3<2,x7": 2 is left as it is, and 3 follows it and group 7, which is outside the chain.
  std::string plan(std::uint64_t named, bool failed_only = false) const {
    ChainPlanner planner{{runs_[named - 1]}, failed_only};
    for (std::size_t i = number(planner.first_id()) - 1; i < runs_.size(); ++i) {
      planner.consider(specs_[i], runs_[i]);
    }
    const std::vector<ChainStep> steps = planner.steps();
    std::string text;
    for (const ChainStep& step : steps) {
      const std::string id = fmt::to_string(number(step.group));
      text += " " + (step.runs_again ? id : "(" + id + ")");
      const char* mark = "<";
      for (const std::size_t earlier : step.follows)
        text += fmt::format("{}{}", std::exchange(mark, ","), number(steps[earlier].group));
      for (const Predecessor& other : step.others)
        text += fmt::format("{}x{}", std::exchange(mark, ","), number(other.id));
    }
    return text.substr(1);
  }

 private:
  std::vector<GroupRun> runs_;
  std::vector<GroupSpec> specs_;
};

TEST_F(Chain, HasAllThatCameAfterAndNothingElse) {
  add(GroupState::succeeded);
  add(GroupState::failed, {1});
  add(GroupState::succeeded, {1});
  add(GroupState::interrupted, {2});
  add(GroupState::interrupted, {3, 4});
  EXPECT_EQ(plan(2), "2<x1 4<2 5<4,x3");
  EXPECT_EQ(plan(1), "1 2<1 3<1 4<2 5<3,4");
  EXPECT_EQ(plan(1, true), "(1) 2<1 (3)<1 4<2 5<3,4");
}

TEST_F(Chain, TakesTheNewestRepeatOfEachGroupAndNoOther) {
  add(GroupState::failed);
  add(GroupState::interrupted, {1});
  add(GroupState::interrupted, {2});
  add(GroupState::succeeded, {}, 1);
  add(GroupState::failed, {4}, 2);
  EXPECT_EQ(plan(1, true), "(4) 5<4 3<5");
  EXPECT_EQ(plan(5), "5<x4 3<5");
}

TEST_F(Chain, LeavesALiveGroupForTheOthersToWaitFor) {
  add(GroupState::failed);
  add(GroupState::interrupted, {1});
  add(GroupState::running, {}, 1);
  EXPECT_EQ(plan(3), "(3) 2<3");
}

TEST_F(Chain, HasALimit) {
  add(GroupState::failed);
  for (std::size_t i = 0; i < kLongestChain; ++i) add(GroupState::interrupted, {1});
  EXPECT_THROW(plan(1), Refusal);
}

}  // namespace
}  // namespace tether::core

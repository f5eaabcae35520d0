#include "daemon/runtime/keepers/key_queue.h"

#include <gtest/gtest.h>

#include <map>

#include "daemon/keeper/formats/keeper.pb.h"

namespace tether::runtime {
namespace {

class WaitingKeys : public testing::Test {
 protected:
  Hold add(std::uint64_t writer, const std::string& data) {
    return queue.add(
        {writer, 0, data, [this, data](Keys::Outcome outcome) { outcomes[data] = outcome; }});
  }
  void keeper_has(std::uint64_t writer, std::uint64_t offset, bool is_first = false) {
    keeper::Report report;
    report.mutable_typed()->set_writer(writer);
    report.mutable_typed()->set_offset(offset);
    queue.on_report(report, is_first);
  }
  std::string sent() { return queue.take_command().value_or(keeper::Command{}).keys().data(); }

  using Outcomes = std::map<std::string, Keys::Outcome>;
  KeyQueue queue;
  Outcomes outcomes;
};

TEST_F(WaitingKeys, GoOneWriterAtATimeAndAgainOnANewConnection) {
  const Hold first = add(1, "abc");
  add(2, "given up");
  const Hold last = add(3, "z");
  EXPECT_EQ(sent(), "abc");
  keeper_has(1, 2);
  EXPECT_EQ(sent(), "");
  keeper_has(1, 2, true);
  EXPECT_EQ(sent(), "abc");
  keeper_has(1, 3);
  EXPECT_EQ(sent(), "z");
  queue.end_all(Keys::Outcome::not_running);
  EXPECT_EQ(outcomes, (Outcomes{{"abc", Keys::Outcome::taken}, {"z", Keys::Outcome::not_running}}));
}

TEST_F(WaitingKeys, AreRefusedIfTheKeeperKnowsNone) {
  const Hold early = add(1, "a");
  queue.on_report({}, true);
  const Hold late = add(1, "b");
  EXPECT_EQ(outcomes,
            (Outcomes{{"a", Keys::Outcome::keeper_too_old}, {"b", Keys::Outcome::keeper_too_old}}));
}

}  // namespace
}  // namespace tether::runtime

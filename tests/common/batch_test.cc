// tests/e2e/test_gnu_parallel.py has the placeholders on which the two tools agree.

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "common/batch/item_command.h"
#include "common/batch/running_median.h"

namespace tether::common {
namespace {

using namespace std::string_view_literals;
using testing::ElementsAre;

TEST(ItemCommand, LeavesTheBracesOfOtherLanguagesAlone) {
  EXPECT_THAT(item_command({"HEAD@{1}", "a{2}", "${#}", "{x}", "{", "{/"}, {"item"}),
              ElementsAre("HEAD@{1}", "a{2}", "${#}", "{x}", "{", "{/", "item"));
  EXPECT_THAT(item_command({"${1}", "{0}", "{1#}", "{99999999999}", "{2}"}, {"a b\0a\0b"sv, true}),
              ElementsAre("${1}", "{0}", "{1#}", "{99999999999}", "b"));
}

TEST(ItemCommand, DoesNotReadAnItemForPlaceholders) {
  EXPECT_THAT(item_command({"{1}{2}{#}"}, {"\0{2}\0{#}"sv, true, 7}), ElementsAre("{2}{#}7"));
}

TEST(ItemCommand, KeepsAnArgumentForAColumnThatIsMissing) {
  EXPECT_THAT(item_command({"{3}", "{-3}", "{-2147483648}", "{1}"}, {"a\0a"sv, true}),
              ElementsAre("", "", "", "a"));
}

TEST(RunningMedian, IsTheMiddleOfTheSortedValues) {
  std::mt19937 random{1};  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  RunningMedian<unsigned> running;
  std::vector<unsigned> sorted;
  while (sorted.size() < 500) {
    const unsigned value = random() % 100;
    running.add(value);
    sorted.insert(std::ranges::upper_bound(sorted, value), value);
    ASSERT_EQ(running.median(), sorted[sorted.size() / 2]);
  }
}

}  // namespace
}  // namespace tether::common

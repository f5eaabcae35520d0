#include "daemon/runtime/logs/log_shares.h"

#include <gtest/gtest.h>

namespace tether::runtime {
namespace {

TEST(FairLimit, CutsTheLongestLogsAndSparesTheShortOnes) {
  EXPECT_EQ(fair_limit({900, 10, 500}, 110), 50U);
  EXPECT_EQ(fair_limit({900, 10, 50}, 160), 100U);
}

TEST(FairLimit, GivesEachLogAPartOfTheFreeRoom) {
  EXPECT_EQ(fair_limit({0, 0, 0, 0}, 100), 25U);
  EXPECT_EQ(fair_limit({60, 0}, 100), 80U);
}

}  // namespace
}  // namespace tether::runtime

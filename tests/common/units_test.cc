#include "common/units.h"

#include <gtest/gtest.h>

namespace tether::common {
namespace {

using namespace std::chrono_literals;

TEST(Durations, ReadEveryUnitAndSumsOfThem) {
  EXPECT_EQ(parse_duration("500ms"), 500ms);
  EXPECT_EQ(parse_duration("1.5m"), 90s);
  EXPECT_EQ(parse_duration("1h30m"), 90min);
  EXPECT_EQ(parse_duration("2d"), 48h);
  EXPECT_EQ(parse_duration("1m1s1ms"), 61'001ms);
}

TEST(Durations, ABareNumberIsSeconds) {
  EXPECT_EQ(parse_duration("30"), 30s);
  EXPECT_EQ(parse_duration("0.25"), 250ms);
  EXPECT_EQ(parse_duration("0"), 0s);
}

TEST(Durations, AnythingElseIsRefused) {
  for (const char* text :
       {"", "s", "-1s", "1x", "1h30", "30m1h", "1s1s", "1..5s", " 1s", "1e3", "nan", "."}) {
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
  }
}

TEST(Durations, EndAtTenYears) {
  EXPECT_EQ(parse_duration("3650d"), kLongestDuration);
  EXPECT_EQ(parse_duration("3650d1s"), std::nullopt);
  EXPECT_EQ(parse_duration(std::string(400, '9')), std::nullopt);
}

TEST(Durations, AreRoundedForPeople) {
  EXPECT_EQ(format_duration(-5s), "0s");
  EXPECT_EQ(format_duration(250ms), "250ms");
  EXPECT_EQ(format_duration(1520ms), "1.5s");
  EXPECT_EQ(format_duration(59'960ms), "1m");
  EXPECT_EQ(format_duration(150s), "2m30s");
  EXPECT_EQ(format_duration(52h + 10min), "2d4h");
}

TEST(Sizes, UnitsArePowersOf1024InEitherCase) {
  EXPECT_EQ(parse_size("512"), 512U);
  EXPECT_EQ(parse_size("64k"), 65'536U);
  EXPECT_EQ(parse_size("1.5G"), 3ULL << 29);
  EXPECT_EQ(parse_size("2 GiB"), 2ULL << 30);
}

TEST(Sizes, AnythingElseIsRefused) {
  for (const char* text : {"", "K", "-1", "1X", "1Kx", "99999999999T"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

TEST(Sizes, AreShownInTheLargestUnitThatFits) {
  EXPECT_EQ(format_size(1023), "1023 B");
  EXPECT_EQ(format_size(65'536), "64 KiB");
  EXPECT_EQ(format_size(3ULL << 29), "1.5 GiB");
}

}  // namespace
}  // namespace tether::common

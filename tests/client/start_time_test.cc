#include "client/files/start_time.h"

#include <fmt/chrono.h>
#include <gtest/gtest.h>

#include <cstdlib>

namespace tether::files {
namespace {

using namespace std::chrono_literals;

// The zone is an hour ahead of UTC, and two from 02:00 on Sunday the 28th of March 2027.
class StartTimes : public testing::Test {
 protected:
  StartTimes() { ::setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1); }
  ~StartTimes() override { ::unsetenv("TZ"); }

  // In UTC. It is 14:30 there, on the Saturday before.
  static std::string read(const std::string& text) {
    const Time now = std::chrono::sys_days{2027y / 3 / 27} + 13h + 30min;
    const std::optional<Time> time = parse_start_time(text, now);
    if (!time) return "refused";
    return fmt::format("{:%m-%d %T}", fmt::gmtime(std::chrono::system_clock::to_time_t(*time)));
  }
};

TEST_F(StartTimes, ATimeOfDayIsTheNextSuch) {
  EXPECT_EQ(read("23:00"), "03-27 22:00:00");
  EXPECT_EQ(read("14:30:01"), "03-27 13:30:01");
  EXPECT_EQ(read("1:05"), "03-28 00:05:00");
  EXPECT_EQ(read("5:30 PM"), "03-27 16:30:00");
  EXPECT_EQ(read("12am"), "03-27 23:00:00");
  EXPECT_EQ(read("midnight"), "03-27 23:00:00");
  EXPECT_EQ(read("now"), "03-27 13:30:00");
}

TEST_F(StartTimes, FollowTheClocksWhenThoseChange) {
  EXPECT_EQ(read("09:00"), "03-28 07:00:00");
  EXPECT_EQ(read("tomorrow noon"), "03-28 10:00:00");
  EXPECT_EQ(read("02:30"), "03-28 01:30:00");  // There is no such time, so it is 03:30.
}

TEST_F(StartTimes, TheDayMayComeFirstOrLastOrAlone) {
  EXPECT_EQ(read("tomorrow 18:00"), "03-28 16:00:00");
  EXPECT_EQ(read("6 pm tomorrow"), "03-28 16:00:00");
  EXPECT_EQ(read("today 09:00"), "03-27 08:00:00");
  EXPECT_EQ(read("Mon 9am"), "03-29 07:00:00");
  EXPECT_EQ(read("saturday 15:00"), "03-27 14:00:00");
  EXPECT_EQ(read("saturday 14:00"), "04-03 12:00:00");
  EXPECT_EQ(read("tomorrow"), "03-27 23:00:00");
  EXPECT_EQ(read("2027-12-31"), "12-30 23:00:00");
}

TEST_F(StartTimes, OfIso8601MayHaveAZone) {
  EXPECT_EQ(read("2027-12-31T23:00"), "12-31 22:00:00");
  EXPECT_EQ(read("2027-08-09 23:00:09"), "08-09 21:00:09");
  EXPECT_EQ(read("2027-12-31T23:00:00.120Z"), "12-31 23:00:00");
  EXPECT_EQ(read("2027-12-31T12:00-05:30"), "12-31 17:30:00");
  EXPECT_EQ(read("13:00 UTC"), "03-28 13:00:00");
}

TEST_F(StartTimes, ThatAreUnclearOrDoNotExistAreRefused) {
  for (const char* text : {"", "2", "2h", "24:00", "12:60", "13pm", "2027-02-30", "9999-01-01",
                           "4/1", "someday 02:00", "02:00 03:00", "tomorrow 25:00", "t"}) {
    EXPECT_EQ(read(text), "refused") << text;
  }
}

}  // namespace
}  // namespace tether::files

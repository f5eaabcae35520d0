#include "common/signals.h"

#include <gtest/gtest.h>

#include <csignal>

namespace tether::common {
namespace {

TEST(Signals, AreReadByNameInAnyCaseOrByNumber) {
  for (const char* text : {"SIGTERM", "TERM", "term", "SigTerm", "15"}) {
    EXPECT_EQ(parse_signal(text), SIGTERM) << text;
  }
  EXPECT_EQ(parse_signal("IO"), SIGIO);
  EXPECT_EQ(parse_signal("rtmin+2"), SIGRTMIN + 2);
}

TEST(Signals, AnythingElseIsRefused) {
  for (const char* text : {"", "SIG", "0", "65", "-9", "TERMINATE", "15 "}) {
    EXPECT_EQ(parse_signal(text), std::nullopt) << text;
  }
}

TEST(Signals, EveryNameReadsBackAsItsNumber) {
  for (int signal = 1; signal <= kHighestSignal; ++signal) {
    EXPECT_EQ(parse_signal(signal_name(signal)), signal);
  }
}

}  // namespace
}  // namespace tether::common

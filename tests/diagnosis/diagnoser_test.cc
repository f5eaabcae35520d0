#include "daemon/diagnosis/diagnoser.h"

#include <gmock/gmock.h>

namespace tether::diagnosis {
namespace {

TEST(Diagnoser, TakesTheMessageOfATraceback) {
  const core::Symptom symptom =
      Diagnoser{{}}.diagnose({.words = {{true,
                                         {},
                                         "Traceback (most recent call last):\n  File \"a.py\", "
                                         "line 1, in <module>\nBrokenPipeError: x\n"}},
                              .exit_code = 1});
  EXPECT_EQ(symptom.message, "BrokenPipeError: x");
  EXPECT_EQ(symptom.victim, core::Victim::cut_off);
}

}  // namespace
}  // namespace tether::diagnosis

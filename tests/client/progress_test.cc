#include <gtest/gtest.h>

#include "client/cli/foreground/progress_line.h"

namespace tether::cli {
namespace {

using namespace std::chrono_literals;

const Progress::Clock::time_point kStart{};

TEST(Progress, HasNoEstimateBeforeAnItemHasEnded) {
  Progress progress;
  EXPECT_EQ(progress.text(kStart), "");
  progress.update({.total = 10, .pending = 8, .running = 2}, kStart);
  EXPECT_EQ(progress.text(kStart + 5s), "0/10 done (0%), 2 running");
}

TEST(Progress, TimeInAQueueDoesNotSlowTheEstimate) {
  Progress progress;
  progress.update({.total = 10, .pending = 10}, kStart);
  progress.update({.total = 10, .pending = 8, .running = 2}, kStart + 1h);
  progress.update({.total = 10, .pending = 6, .running = 2, .succeeded = 1, .failed = 1},
                  kStart + 1h + 20s);
  EXPECT_EQ(progress.text(kStart + 1h + 20s), "2/10 done (20%), 1 failed, 2 running, 1m20s left");
}

TEST(Progress, WhatWasDoneBeforeTheFirstLookDoesNotHastenTheEstimate) {
  Progress progress;
  progress.update({.total = 100, .pending = 4, .running = 1, .succeeded = 95}, kStart);
  progress.update({.total = 100, .pending = 3, .running = 1, .succeeded = 96}, kStart + 10s);
  EXPECT_EQ(progress.text(kStart + 10s), "96/100 done (96%), 1 running, 40s left");
}

TEST(Progress, TheEstimateCountsDownUntilTheNextItemIsOverdue) {
  Progress progress;
  progress.update({.total = 4, .pending = 3, .running = 1}, kStart);
  progress.update({.total = 4, .pending = 2, .running = 1, .succeeded = 1}, kStart + 10s);
  EXPECT_EQ(progress.text(kStart + 14s), "1/4 done (25%), 1 running, 26s left");
  EXPECT_EQ(progress.text(kStart + 1h), "1/4 done (25%), 1 running, 20s left");
}

}  // namespace
}  // namespace tether::cli

// The last line of the terminal, while `run` works through a batch or `wait` waits.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "tether/status.h"

namespace tether::cli {

// Describes how far a batch has got, and estimates the time that is left.
class Progress {
 public:
  using Clock = std::chrono::steady_clock;

  void update(const TaskCounts& counts, Clock::time_point now);
  // "12/40 done (30%), 1 failed, 4 running, 1m10s left". Empty before the first update.
  std::string text(Clock::time_point now) const;

 private:
  TaskCounts counts_;
  std::optional<Clock::time_point> began_;  // When the first task was seen to have started.
  unsigned done_before_ = 0;                // So many were done by then.
  Clock::time_point last_end_;              // When the number of ended tasks last rose.
};

// Keeps that text on stderr, until it is destroyed.
class ProgressLine {
 public:
  // Whether stderr is a terminal, and no reader of our stdout may be writing to it as well.
  static bool is_possible();

  ProgressLine();
  ~ProgressLine();

  void update(const TaskCounts& counts);
  // Call these two around each write to the terminal. The line stays away while the output is in
  // the middle of a line.
  void hide();
  void allow(bool at_line_start);

 private:
  void draw();

  std::mutex mutex_;
  std::condition_variable_any sleep_;  // Never notified: only a stop request ends the wait early.
  Progress progress_;
  bool allowed_ = true;
  std::string shown_;
  std::jthread ticker_;
};

}  // namespace tether::cli

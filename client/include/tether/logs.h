// Reading output and events. A reader gets them in order, with no gap and no repeat, however often
// the daemon restarts. Its handler runs on the calling thread; an exception from it ends the call.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "tether/status.h"

namespace tether {

// stdout or stderr.
enum class OutputStream { out, err };

// In what order the output of several tasks comes.
enum class LogGrouping {
  none,      // By time, as it is written.
  as_ended,  // All of a task's last attempt at once, when the task has ended.
  in_order,  // The same, but in the order of the tasks. A reader that follows waits for each.
};

struct LogOptions {
  bool follow = false;                   // Go on until the target has ended.
  std::optional<unsigned> tail{};        // Begin with the last so many lines of each task.
  std::optional<OutputStream> stream{};  // Default: both.
  unsigned attempt = 0;                  // 0: the current one and, when following, later ones.
  // Count output as delivered once the handler has returned. The reader of a group that was
  // submitted with `hold_output` must set this.
  bool acknowledge = false;
  std::stop_token stop{};  // Ends the call with ErrorCode::cancelled.
  // When following, also call the handler when a task has ended or there is a notice.
  bool progress = false;
  bool all_attempts = false;  // Every attempt that is still kept. `attempt` must be 0.
  LogGrouping grouping = LogGrouping::none;
  bool hints = false;  // Fill in LogBatch::hints.
};

// A piece of output. It may begin and end anywhere, even inside a character.
struct LogChunk {
  std::string task{};
  unsigned task_index = 0;
  unsigned attempt = 0;
  std::uint64_t offset = 0;  // Bytes of both streams before this, from the attempt's start.
  OutputStream stream = OutputStream::out;
  Time time{};
  std::string data{};         // Exactly as the task wrote it. May be empty.
  std::uint64_t dropped = 0;  // Bytes missing just before: rotated away, or lost to a full disk.
  bool last = false;          // This attempt has no more output.
};

// The first batch comes at once, even if there is no output yet.
struct LogBatch {
  std::vector<LogChunk> chunks{};
  unsigned task_count = 0;  // How many tasks the target has now.
  TaskCounts counts{};      // The group's tasks, as they are now.
  // With `progress`: what a person who watches should be told, such as a restart.
  std::vector<std::string> notices{};
  bool may_grow = false;  // The target is a batch whose input is open, so more tasks may come.
  // With `hints`: what a person may expect and does not get, such as earlier attempts.
  std::vector<std::string> hints{};
};

using LogHandler = std::function<void(const LogBatch&)>;

struct EventOptions {
  std::uint64_t since = 0;  // Only events whose number is greater.
  bool follow = false;      // Go on until the group has ended; for all groups, for ever.
  std::stop_token stop{};   // Ends the call with ErrorCode::cancelled.
  // For one group, if not 0: without the starts and successes of tasks, only so many of the first
  // events and so many of the last. At most 200. It excludes `since` and `follow`.
  unsigned notable_ends = 0;
};

// The first batch comes at once, even if there are no events yet.
struct EventBatch {
  std::vector<Event> events{};
  std::uint64_t oldest_seq = 0;  // Of the oldest event in the history. 0 if it holds none.
};

using EventHandler = std::function<void(const EventBatch&)>;

}  // namespace tether

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "daemon/core/model/types.h"
#include "daemon/keeper/formats/log_reader.h"
#include "daemon/runtime/home/layout.h"

namespace tether::runtime {

// What is known about one attempt's output.
struct LogExtent {
  std::string task;
  core::WallTime started_at;
  std::uint64_t end = 0;
  bool is_final = false;
  // It was there when the reading began, so `tail` applies to it, and `end` may be out of date.
  bool is_initial = false;
  bool may_have_more = false;  // The log may go on past `end`, even if that is final.
  // If this is not 0, the log is final, and all of it comes before any with a higher turn.
  std::uint64_t turn = 0;
};

struct LogChunk {
  core::AttemptKey key;
  std::string task;
  std::uint64_t offset = 0;
  std::optional<keeper::Stream> stream;
  core::WallTime time;
  std::string data;
  std::uint64_t dropped = 0;  // Just before `offset`.
  bool is_last = false;
};

struct LogBatch {
  std::vector<LogChunk> chunks;
  bool wants_acknowledgement = false;
  std::vector<core::AttemptKey> caught_up;  // These may have more later.
  std::vector<std::string> pruned;          // Tasks for which a wanted attempt has been removed.
  bool has_more = false;
};

struct LogFilter {
  std::optional<std::uint64_t> tail;
  std::optional<keeper::Stream> stream;
  std::map<core::AttemptKey, std::uint64_t> resume;
  bool has_turns = false;  // The logs are given turns, and `tail` then applies to each of them.
};

// Reads the logs of any number of attempts as one stream, by turn and then by time, in bounded
// memory. It reads from disk, so it is used off the loop, by one thread at a time.
class LogMerge {
 public:
  LogMerge(Layout layout, LogFilter filter)
      : layout_(std::move(layout)), filter_(std::move(filter)) {}

  void extend(const core::AttemptKey& key, const LogExtent& extent);
  LogBatch read();

 private:
  struct Source {
    keeper::LogReader reader;
    LogExtent extent;
    core::WallTime next_time;  // No later than its next frame's.
    bool is_open = false;
    bool is_queued = false;
    std::uint64_t acknowledged = 0;
    keeper::Tail tail;  // What a stream has before this is left out.
  };

  void enqueue(const core::AttemptKey& key, const Source& source);
  bool is_crowded(const Source& source) const;
  void open(const core::AttemptKey& key, Source& source, LogBatch& batch);
  std::size_t read_from(const core::AttemptKey& key, Source& source, LogBatch& batch,
                        std::size_t room);
  void conclude(const core::AttemptKey& key, Source& source, LogBatch& batch);

  Layout layout_;
  LogFilter filter_;
  std::map<core::AttemptKey, Source> sources_;
  std::set<std::tuple<std::uint64_t, core::WallTime, core::AttemptKey>> queue_;  // By turn first.
};

}  // namespace tether::runtime

#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <string>

#include "common/fd.h"
#include "daemon/keeper/formats/keeper.pb.h"
#include "daemon/keeper/formats/log_format.h"

namespace tether::keeper {

// Four of this size fill a segment.
inline constexpr std::size_t kLargestAppend = 508 << 10;

// Writes one attempt's log, and keeps it within its limit by deleting the oldest segments.
class LogWriter {
 public:
  // Keeps the figures in `report` up to date. Readers learn from the record which segments there
  // are, so `save_record` is called when those change. With an empty `record_path`, all output
  // is dropped.
  LogWriter(std::string record_path, std::uint64_t limit, Report& report,
            std::function<bool()> save_record);

  // The most that append() takes at once.
  std::size_t largest_append() const;

  // Deletes at once what is beyond a lower limit.
  void set_limit(std::uint64_t limit);

  // What the disk does not take is counted and dropped.
  void append(Stream stream, std::chrono::nanoseconds wall, std::string_view data);

  // Output from this offset on is never deleted, even if the log outgrows its limit.
  void keep_from(std::uint64_t offset) { keep_from_ = offset; }

  // Nothing may be appended afterwards.
  void close() { file_.reset(); }

 private:
  struct Segment {
    std::uint64_t size = 0;
    std::uint64_t end_offset = 0;
  };

  bool begin_segment();
  void trim();
  bool write(std::string_view headers, std::string_view data);
  std::uint64_t segment_limit() const;

  std::string record_path_;
  std::uint64_t limit_;
  Report& report_;
  std::function<bool()> save_record_;
  std::uint64_t keep_from_ = UINT64_MAX;
  std::deque<Segment> segments_;
  common::Fd file_;
};

}  // namespace tether::keeper

// An attempt's log: numbered segment files, RECORD.0, RECORD.1 and so on, that are only appended
// to.
//
//   segment   "TLOG", version (32 bits), the offset of its first frame (64), then frames
//   frame     size (32), stream (32), wall time in ns (64), offset (64), then that many bytes
//
// An offset counts all the bytes that the task has written, on both streams. Output that was
// rotated away, or lost to a full disk, therefore shows as a jump in the offsets. Numbers are
// little-endian.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace tether::keeper {

inline constexpr std::string_view kLogMagic = "TLOG";
inline constexpr std::uint32_t kLogVersion = 1;
inline constexpr std::size_t kSegmentHeaderSize = 16;
inline constexpr std::size_t kFrameHeaderSize = 24;
inline constexpr std::size_t kLargestFrame = 64 << 10;
inline constexpr std::uint64_t kSmallestLogLimit = 64 << 10;

// A task whose output is held blocks only when at least this much of it is undelivered.
inline constexpr std::uint64_t kSmallestWindow = kSmallestLogLimit / 2;

enum class Stream : std::uint32_t { out = 1, err = 2 };

struct Frame {
  Stream stream = Stream::out;
  std::chrono::nanoseconds wall{};
  std::uint64_t offset = 0;
  std::string_view data;

  std::uint64_t end() const { return offset + data.size(); }
};

inline std::string segment_path(const std::string& record_path, std::uint32_t number) {
  return record_path + "." + std::to_string(number);
}

}  // namespace tether::keeper

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "daemon/keeper/formats/log_format.h"

namespace tether::keeper {

// An offset for each stream, since a line of one may begin in the middle of a line of the other.
struct Tail {
  std::uint64_t out = 0;
  std::uint64_t err = 0;

  std::uint64_t of(Stream stream) const { return stream == Stream::out ? out : err; }
  std::uint64_t first() const { return std::min(out, err); }
};

// Reads one attempt's log, also while it is being written and rotated. It holds no descriptor
// between calls, so there can be one for each of a great many tasks. A damaged part reads as
// missing. Throws std::system_error if a file that is there cannot be opened.
class LogReader {
 public:
  explicit LogReader(std::string record_path) : record_path_(std::move(record_path)) {}

  // The offset of the next byte to be read.
  std::uint64_t position() const { return position_; }

  void seek(std::uint64_t offset);

  // The next frame on disk, cut so as not to begin before position(); if it begins later, the bytes
  // between are missing. Its data is valid until the next call. Reads about `buffer_size` at once.
  std::optional<Frame> peek(std::size_t buffer_size);

  // Moves position() forward, such as to the end of the frame from peek().
  void skip_to(std::uint64_t offset) { position_ = offset; }

  // Frees the buffer of a reader that will now be idle.
  void rest();

  // The offset after the last frame on disk.
  std::uint64_t find_end() const;

  // Where the last `lines` lines before `end` begin, counting one stream or both.
  Tail find_tail(std::uint64_t lines, std::optional<Stream> stream, std::uint64_t end) const;

 private:
  struct Segments {
    std::uint32_t first = 0;
    std::uint32_t next = 0;
  };

  Segments segments() const;
  bool refill(std::size_t buffer_size);

  std::string record_path_;
  std::uint64_t position_ = 0;
  std::uint32_t segment_ = 0;
  std::uint64_t buffer_start_ = kSegmentHeaderSize;  // Where in the segment `buffer_` comes from.
  std::size_t consumed_ = 0;
  std::string buffer_;
};

}  // namespace tether::keeper

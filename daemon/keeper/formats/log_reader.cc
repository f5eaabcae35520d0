#include "daemon/keeper/formats/log_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "common/fd.h"
#include "daemon/keeper/formats/little_endian.h"
#include "daemon/keeper/formats/log_pack.h"
#include "daemon/keeper/formats/record.h"

namespace tether::keeper {
namespace {

// The size of the frame that `bytes` begins with, header and all; 0 if that is no frame's header.
std::size_t frame_size(std::string_view bytes) {
  if (bytes.size() < kFrameHeaderSize) return 0;
  const auto size = read_number<std::uint32_t>(bytes, 0);
  const auto stream = static_cast<Stream>(read_number<std::uint32_t>(bytes, 4));
  const bool valid = size > 0 && size <= kLargestFrame &&
                     (stream == Stream::out || stream == Stream::err) &&
                     read_number<std::uint64_t>(bytes, 16) < (std::uint64_t{1} << 62);
  return valid ? kFrameHeaderSize + size : 0;
}

std::optional<Frame> parse_frame(std::string_view bytes) {
  const std::size_t size = frame_size(bytes);
  if (size == 0 || size > bytes.size()) return std::nullopt;
  return Frame{
      .stream = static_cast<Stream>(read_number<std::uint32_t>(bytes, 4)),
      .wall =
          std::chrono::nanoseconds{static_cast<std::int64_t>(read_number<std::uint64_t>(bytes, 8))},
      .offset = read_number<std::uint64_t>(bytes, 16),
      .data = bytes.substr(kFrameHeaderSize, size - kFrameHeaderSize)};
}

class SegmentFile {
 public:
  SegmentFile(const std::string& record_path, std::uint32_t number) {
    const std::string path = segment_path(record_path, number);
    fd_.reset(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!fd_ && errno != ENOENT) common::throw_errno("cannot open " + path);
    struct stat info {};
    if (fd_ && ::fstat(fd_.get(), &info) == 0) size_ = static_cast<std::uint64_t>(info.st_size);
    if (!fd_ && number == 0) packed_ = read_packed_log(record_path);
    if (packed_) size_ = packed_->size();
    std::string header;
    read(0, kSegmentHeaderSize, header);
    if (header.size() == kSegmentHeaderSize && header.starts_with(kLogMagic) &&
        read_number<std::uint32_t>(header, 4) == kLogVersion) {
      first_offset_ = read_number<std::uint64_t>(header, 8);
    } else {
      size_ = 0;
    }
  }

  bool exists() const { return fd_ || packed_; }
  std::uint64_t first_offset() const { return first_offset_; }

  void read(std::uint64_t at, std::size_t size, std::string& into) const {
    into.resize(at < size_ ? std::min<std::uint64_t>(size, size_ - at) : 0);
    if (into.empty()) return;
    if (packed_) return void(packed_->copy(into.data(), into.size(), at));
    const ssize_t got = ::pread(fd_.get(), into.data(), into.size(), static_cast<off_t>(at));
    into.resize(got > 0 ? static_cast<std::size_t>(got) : 0);
  }

  struct Place {
    std::uint64_t at = 0;
    std::size_t size = 0;
    std::uint64_t end_offset = 0;
  };

  // Where its whole frames are. It hops over the data of large ones.
  std::vector<Place> places() const {
    std::vector<Place> found;
    std::string block;
    std::uint64_t block_at = 0;
    for (std::uint64_t at = kSegmentHeaderSize;;) {
      if (at + kFrameHeaderSize > block_at + block.size()) read(block_at = at, 4096, block);
      const std::string_view header = std::string_view{block}.substr(at - block_at);
      const std::size_t size = frame_size(header);
      if (size == 0 || at + size > size_) return found;
      found.push_back({at, size, read_number<std::uint64_t>(header, 16) + size - kFrameHeaderSize});
      at += size;
    }
  }

 private:
  common::Fd fd_;
  std::optional<std::string> packed_;  // All of it, if it has no file of its own.
  std::uint64_t size_ = 0;
  std::uint64_t first_offset_ = 0;
};

// Takes a log's frames from the last to the first, and finds where its last lines begin.
class TailSearch {
 public:
  TailSearch(std::uint64_t lines, std::uint64_t end)
      : lines_(lines), streams_{{{.start = end}, {.start = end}}} {}

  bool is_done() const { return lines_ == 0 && !streams_[0].is_in_line && !streams_[1].is_in_line; }

  void take(const Frame& frame) {
    const bool is_out = frame.stream == Stream::out;
    Side& own = streams_[is_out ? 0 : 1];
    Side& other = streams_[is_out ? 1 : 0];
    own.silence = 0;
    other.silence += frame.data.size();
    if (lines_ == 0 && other.silence > kLongestSilence) other.is_in_line = false;

    std::string_view rest = frame.data;
    while (!rest.empty() && (own.is_in_line || lines_ > 0)) {
      if (!std::exchange(own.is_in_line, true)) {
        --lines_;
        rest.remove_suffix(1);  // The line's own newline, if it has one.
      }
      const std::size_t newline = rest.rfind('\n');
      own.is_in_line = newline == std::string_view::npos;
      rest = rest.substr(0, own.is_in_line ? 0 : newline + 1);
      own.start = frame.offset + rest.size();
    }
  }

  // If there are too few lines, what has been rotated away belongs to the tail too.
  Tail result() const {
    if (lines_ > 0) return {};
    return {streams_[0].start, streams_[1].start};
  }

 private:
  // The start of a line is not looked for behind so much output of the other stream.
  static constexpr std::uint64_t kLongestSilence = 1 << 20;

  struct Side {
    std::uint64_t start = 0;
    bool is_in_line = false;    // One that counts, and may begin before `start`.
    std::uint64_t silence = 0;  // Bytes of the other stream since its last frame.
  };

  std::uint64_t lines_;  // Those whose end has yet to be found.
  std::array<Side, 2> streams_;
};

}  // namespace

LogReader::Segments LogReader::segments() const {
  errno = 0;
  const std::optional<Report> record = read_record(record_path_);
  if (!record && (errno == EMFILE || errno == ENFILE)) {
    common::throw_errno("cannot open " + record_path_);
  }
  if (!record && read_packed_log(record_path_)) return {0, 1};
  if (!record || record->next_segment() < record->first_segment()) return {};
  return {record->first_segment(), record->next_segment()};
}

void LogReader::seek(std::uint64_t offset) {
  buffer_.clear();
  consumed_ = 0;
  buffer_start_ = kSegmentHeaderSize;
  position_ = offset;
  // The last segment that begins at or before the offset.
  auto [low, high] = offset == 0 ? Segments{} : segments();
  while (high - low > 1) {
    const std::uint32_t middle = low + (high - low) / 2;
    (SegmentFile{record_path_, middle}.first_offset() <= offset ? low : high) = middle;
  }
  segment_ = low;
}

std::optional<Frame> LogReader::peek(std::size_t buffer_size) {
  while (true) {
    std::optional<Frame> frame = parse_frame(std::string_view{buffer_}.substr(consumed_));
    if (!frame) {
      if (!refill(buffer_size)) return std::nullopt;
    } else if (frame->end() <= position_) {
      consumed_ += kFrameHeaderSize + frame->data.size();
    } else {
      const std::uint64_t known = position_ - std::min(position_, frame->offset);
      frame->data.remove_prefix(known);
      frame->offset += known;
      return frame;
    }
  }
}

void LogReader::rest() {
  buffer_start_ += std::exchange(consumed_, 0);
  buffer_ = std::string{};
  buffer_.shrink_to_fit();
}

// Puts at least one whole frame in the buffer, if the disk has one.
bool LogReader::refill(std::size_t buffer_size) {
  buffer_start_ += std::exchange(consumed_, 0);
  // Only a segment that was known to be finished before it was read can be left.
  for (bool finished = false;;) {
    const SegmentFile file{record_path_, segment_};
    file.read(buffer_start_, std::max(buffer_size, kFrameHeaderSize), buffer_);
    if (const std::size_t size = frame_size(buffer_); size > buffer_.size()) {
      file.read(buffer_start_, size, buffer_);
    }
    if (parse_frame(buffer_)) return true;
    buffer_.clear();

    const Segments known = segments();
    if (known.first > segment_ || (finished && file.exists())) {
      segment_ = std::max(known.first, segment_ + 1);
      buffer_start_ = kSegmentHeaderSize;
      finished = false;
    } else if (finished || known.next <= segment_ + std::uint64_t{1}) {
      return false;
    } else {
      finished = true;
    }
  }
}

std::uint64_t LogReader::find_end() const {
  const Segments known = segments();
  if (known.next == known.first) return 0;
  const SegmentFile last{record_path_, known.next - 1};
  // Rotated away since the record was read: the writer is fast, and the record is newer by now.
  if (!last.exists() && segments().next != known.next) return find_end();
  const auto places = last.places();
  return places.empty() ? last.first_offset() : places.back().end_offset;
}

Tail LogReader::find_tail(std::uint64_t lines, std::optional<Stream> stream,
                          std::uint64_t end) const {
  TailSearch search{lines, end};
  const Segments known = segments();
  std::string bytes;
  for (std::uint32_t number = known.next; number > known.first && !search.is_done(); --number) {
    const SegmentFile file{record_path_, number - 1};
    if (!file.exists()) break;
    for (auto places = file.places(); !places.empty() && !search.is_done(); places.pop_back()) {
      file.read(places.back().at, places.back().size, bytes);
      std::optional<Frame> frame = parse_frame(bytes);
      if (!frame || frame->offset >= end || (stream && frame->stream != *stream)) continue;
      frame->data = frame->data.substr(0, end - frame->offset);
      search.take(*frame);
    }
  }
  Tail tail = search.result();
  // The first line that is left may have lost its start. A reader that begins at 0 is told so.
  if (known.first > 0 && tail.first() <= SegmentFile{record_path_, known.first}.first_offset()) {
    (tail.out < tail.err ? tail.out : tail.err) = 0;
  }
  return tail;
}

}  // namespace tether::keeper

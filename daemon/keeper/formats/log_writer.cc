#include "daemon/keeper/formats/log_writer.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "daemon/keeper/formats/little_endian.h"

namespace tether::keeper {
namespace {

// A reader that looks for the tail, or resumes, scans one segment.
constexpr std::uint64_t kLargestSegment = 2 << 20;
constexpr std::size_t kMostFramesAtOnce = kLargestAppend / kLargestFrame + 1;

}  // namespace

LogWriter::LogWriter(std::string record_path, std::uint64_t limit, Report& report,
                     std::function<bool()> save_record)
    : record_path_(std::move(record_path)),
      limit_(std::max(limit, kSmallestLogLimit)),
      report_(report),
      save_record_(std::move(save_record)) {}

std::uint64_t LogWriter::segment_limit() const { return std::min(limit_ / 4, kLargestSegment); }

std::size_t LogWriter::largest_append() const {
  return std::min<std::size_t>(
      kLargestAppend, segment_limit() - kSegmentHeaderSize - kMostFramesAtOnce * kFrameHeaderSize);
}

void LogWriter::set_limit(std::uint64_t limit) {
  limit_ = std::max(limit, kSmallestLogLimit);
  trim();
}

void LogWriter::append(Stream stream, std::chrono::nanoseconds wall, std::string_view data) {
  std::string headers;
  for (std::size_t at = 0; at < data.size(); at += kLargestFrame) {
    append_number(headers, static_cast<std::uint32_t>(data.substr(at, kLargestFrame).size()));
    append_number(headers, static_cast<std::uint32_t>(stream));
    append_number(headers, static_cast<std::uint64_t>(wall.count()));
    append_number(headers, report_.output_bytes() + at);
  }

  const bool fits =
      !segments_.empty() && segments_.back().size + headers.size() + data.size() <= segment_limit();
  const bool written = (fits || begin_segment()) && write(headers, data);
  report_.set_output_bytes(report_.output_bytes() + data.size());
  if (written) {
    segments_.back().end_offset = report_.output_bytes();
  } else {
    report_.set_dropped_bytes(report_.dropped_bytes() + data.size());
  }
}

bool LogWriter::begin_segment() {
  if (record_path_.empty()) return false;
  trim();
  const std::uint32_t number = report_.next_segment();
  const std::string path = segment_path(record_path_, number);
  std::string header{kLogMagic};
  append_number(header, kLogVersion);
  append_number(header, report_.output_bytes());
  common::Fd file{::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
  report_.set_next_segment(number + 1);
  if (!file || !common::write_all(file.get(), header) || !save_record_()) {
    report_.set_next_segment(number);
    ::unlink(path.c_str());
    return false;
  }
  file_ = std::move(file);
  segments_.push_back({.size = header.size(), .end_offset = report_.output_bytes()});
  report_.set_disk_bytes(report_.disk_bytes() + header.size());
  return true;
}

// Makes room for one more segment.
void LogWriter::trim() {
  while (segments_.size() > 1 && report_.disk_bytes() + segment_limit() > limit_ &&
         segments_.front().end_offset <= keep_from_) {
    const std::uint32_t oldest = report_.first_segment();
    report_.set_first_segment(oldest + 1);
    report_.set_disk_bytes(report_.disk_bytes() - segments_.front().size);
    segments_.pop_front();
    save_record_();
    ::unlink(segment_path(record_path_, oldest).c_str());
  }
}

bool LogWriter::write(std::string_view headers, std::string_view data) {
  const std::size_t size = headers.size() + data.size();
  std::array<iovec, 2 * kMostFramesAtOnce> parts{};
  int count = 0;
  for (; !headers.empty(); headers.remove_prefix(kFrameHeaderSize)) {
    const std::string_view frame = data.substr(0, kLargestFrame);
    parts.at(count++) = {const_cast<char*>(headers.data()), kFrameHeaderSize};
    parts.at(count++) = {const_cast<char*>(frame.data()), frame.size()};
    data.remove_prefix(frame.size());
  }
  const auto at = static_cast<off_t>(segments_.back().size);
  // ext4 finds the room sooner at once than block by block. The write tells of any failure.
  if (size > kLargestAppend / 2)
    ::fallocate(file_.get(), FALLOC_FL_KEEP_SIZE, at, static_cast<off_t>(size));
  const ssize_t written = ::pwritev(file_.get(), parts.data(), count, at);
  if (written != static_cast<ssize_t>(size)) {
    if (written > 0 && ::ftruncate(file_.get(), at) != 0) {
      segments_.back().size = kLargestSegment;  // Nothing may follow half a frame.
    }
    return false;
  }
  segments_.back().size += size;
  report_.set_disk_bytes(report_.disk_bytes() + size);
  return true;
}

}  // namespace tether::keeper

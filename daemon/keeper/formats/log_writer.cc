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

}  // namespace

LogWriter::LogWriter(std::string record_path, std::uint64_t limit, Report& report,
                     std::function<bool()> save_record)
    : record_path_(std::move(record_path)),
      limit_(std::max(limit, kSmallestLogLimit)),
      segment_limit_(std::min(limit_ / 4, kLargestSegment)),
      report_(report),
      save_record_(std::move(save_record)) {}

std::size_t LogWriter::largest_frame() const {
  return std::min<std::size_t>(kLargestFrame,
                               segment_limit_ - kSegmentHeaderSize - kFrameHeaderSize);
}

void LogWriter::append(Stream stream, std::chrono::nanoseconds wall, std::string_view data) {
  std::string header;
  append_number(header, static_cast<std::uint32_t>(data.size()));
  append_number(header, static_cast<std::uint32_t>(stream));
  append_number(header, static_cast<std::uint64_t>(wall.count()));
  append_number(header, report_.output_bytes());

  const bool fits =
      !segments_.empty() && segments_.back().size + header.size() + data.size() <= segment_limit_;
  const bool written = (fits || begin_segment()) && write(header, data);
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
  while (segments_.size() > 1 && report_.disk_bytes() + segment_limit_ > limit_ &&
         segments_.front().end_offset <= keep_from_) {
    const std::uint32_t oldest = report_.first_segment();
    report_.set_first_segment(oldest + 1);
    report_.set_disk_bytes(report_.disk_bytes() - segments_.front().size);
    segments_.pop_front();
    save_record_();
    ::unlink(segment_path(record_path_, oldest).c_str());
  }
}

bool LogWriter::write(std::string_view header, std::string_view data) {
  const std::array<iovec, 2> parts{{{const_cast<char*>(header.data()), header.size()},
                                    {const_cast<char*>(data.data()), data.size()}}};
  const auto at = static_cast<off_t>(segments_.back().size);
  const std::size_t size = header.size() + data.size();
  const ssize_t written = ::pwritev(file_.get(), parts.data(), parts.size(), at);
  if (written != static_cast<ssize_t>(size)) {
    if (written > 0 && ::ftruncate(file_.get(), at) != 0) {
      segments_.back().size = segment_limit_;  // Nothing may follow half a frame.
    }
    return false;
  }
  segments_.back().size += size;
  report_.set_disk_bytes(report_.disk_bytes() + size);
  return true;
}

}  // namespace tether::keeper

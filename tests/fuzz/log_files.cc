// An attempt's log. Each "TLOG" in the input begins another segment.
#include <fstream>

#include "daemon/keeper/formats/log_reader.h"
#include "daemon/keeper/formats/record.h"
#include "tests/common/scratch.h"
#include "tests/fuzz/fuzz.h"

namespace tether::keeper {
namespace {

using fuzz::require;

constexpr std::uint32_t kMostSegments = 4;

void write_log(const std::string& record, std::string_view bytes) {
  Report report;
  // As if the first had been rotated away.
  report.set_first_segment(bytes.size() % 2);
  std::uint32_t number = report.first_segment();
  std::filesystem::remove(record);
  for (std::uint32_t i = 0; i < kMostSegments; ++i)
    std::filesystem::remove(segment_path(record, i));
  for (; !bytes.empty() && number < kMostSegments; ++number) {
    const std::string_view segment = bytes.substr(0, bytes.find(kLogMagic, 1));
    std::ofstream{segment_path(record, number)} << segment;
    bytes.remove_prefix(segment.size());
  }
  report.set_next_segment(number);
  std::ofstream{record} << encode_record(report);
}

// Returns how many bytes there were.
std::size_t read_from(const std::string& record, std::uint64_t offset, std::size_t buffer_size) {
  LogReader reader{record};
  reader.seek(offset);
  std::string all;
  while (const std::optional<Frame> frame = reader.peek(buffer_size)) {
    require(frame->offset >= reader.position() && !frame->data.empty(), "a reader moves forward");
    all += frame->data;
    reader.skip_to(frame->end());
    if (all.size() % 2 == 0) reader.rest();
  }
  return all.size();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const test::ScratchFolder kFolder;
  const std::string record = kFolder.path() + "/t0-1";
  write_log(record, fuzz::text(data, size));

  const std::size_t bytes = read_from(record, 0, 1 << 16);
  require(bytes <= size, "no byte is read twice");
  require(read_from(record, 0, 1) == bytes, "the size of the buffer makes no difference");
  const LogReader reader{record};
  const std::uint64_t end = reader.find_end();
  const std::uint64_t tail = reader.find_tail(2, std::nullopt, end).first();
  require(tail <= end && reader.find_tail(1, Stream::err, end).err <= end,
          "a tail is within the log");
  read_from(record, tail, 64);
  return 0;
}

}  // namespace tether::keeper

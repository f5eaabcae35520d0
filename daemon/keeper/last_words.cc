#include "daemon/keeper/last_words.h"

#include <algorithm>
#include <system_error>

#include "daemon/keeper/log_reader.h"

namespace tether::keeper {
namespace {

constexpr std::uint64_t kLastBytes = 32 << 10;

}  // namespace

void add_last_words(const std::string& record_path, Report& report) {
  report.clear_last_words();
  if (report.exit().status() == 0 || report.output_bytes() == 0) return;
  try {
    LogReader reader{record_path};
    reader.seek(report.output_bytes() - std::min(report.output_bytes(), kLastBytes));
    while (const std::optional<Frame> frame = reader.peek(kLargestFrame)) {
      Report::Words& words = *report.add_last_words();
      words.set_is_stderr(frame->stream == Stream::err);
      words.set_wall(frame->wall.count());
      words.set_data(frame->data.data(), frame->data.size());
      reader.skip_to(frame->end());
    }
  } catch (const std::system_error&) {
    report.clear_last_words();  // The exit is still worth reporting.
  }
}

}  // namespace tether::keeper

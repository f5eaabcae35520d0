#include "daemon/keeper/task/output_tail.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "common/fd.h"
#include "daemon/keeper/formats/log_reader.h"
#include "daemon/keeper/task/owner.h"
#include "daemon/keeper/task/record_folder.h"

namespace tether::keeper {
namespace {

constexpr std::uint64_t kLastBytes = 32 << 10;
// Stdout may be a whole pipe behind stderr.
constexpr std::uint64_t kLastBytesForStderr = 256 << 10;
constexpr std::size_t kLargestErrorFile = 64 << 10;

// The task could have put anything there, such as a pipe that nobody writes to.
std::string read_error_file(const std::string& path) {
  const common::Fd file{::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)};
  struct stat info {};
  if (!file || ::fstat(file.get(), &info) != 0 || !S_ISREG(info.st_mode)) return "";
  std::string content(std::min<std::size_t>(info.st_size, kLargestErrorFile), '\0');
  content.resize(std::max<ssize_t>(::read(file.get(), content.data(), content.size()), 0));
  return content;
}

}  // namespace

void add_output_tail(const Launch& launch, Report& report) {
  report.clear_output_tail();
  const bool has_failed = report.exit().status() != 0;
  if (has_failed && !launch.error_file().empty()) {
    if (const AsOwner as_owner{launch}) report.set_error_file(read_error_file(launch.error_file()));
  }
  if (!report.has_exit() || report.output_bytes() == 0 || launch.record_path().empty() ||
      (!has_failed && launch.output_tail() == OUTPUT_TAIL_ON_FAILURE)) {
    return;
  }
  const bool only_stderr = launch.output_tail() == OUTPUT_TAIL_STDERR;
  const std::uint64_t wanted = only_stderr  ? kLastBytesForStderr
                               : has_failed ? std::max(kLastBytes, launch.failure_tail())
                                            : kLastBytes;
  try {
    LogReader reader{record_name(launch)};
    reader.seek(report.output_bytes() - std::min(report.output_bytes(), wanted));
    while (const std::optional<Frame> frame = reader.peek(kLargestFrame)) {
      reader.skip_to(frame->end());
      if (only_stderr && frame->stream != Stream::err) continue;
      Report::Output& piece = *report.add_output_tail();
      // Any line of joined streams may be the complaint with which the task has failed.
      piece.set_is_stderr(frame->stream == Stream::err || launch.join_streams());
      piece.set_wall(frame->wall.count());
      piece.set_data(frame->data.data(), frame->data.size());
    }
  } catch (const std::system_error&) {
    report.clear_output_tail();  // The exit is still worth reporting.
  }
}

}  // namespace tether::keeper

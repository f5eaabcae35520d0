#include "daemon/helpers/profile/python_recorder.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/text.h"
#include "daemon/helpers/stacks/access.h"

namespace tether::profile {
namespace {

constexpr std::size_t kLargestTrace = 256 << 20;
constexpr std::chrono::seconds kLongestWriting{10};

// These files are in memory and have no name, so nothing is left of them however we end.
std::string content_of(const common::Fd& file, std::size_t limit) {
  return common::read_file(fmt::format("/proc/self/fd/{}", file.get()), limit).value_or("");
}

}  // namespace

PythonRecorder::PythonRecorder(const std::string& py_spy, pid_t pid, Clock::duration period)
    : pid_(pid),
      messages_(::memfd_create("py-spy-messages", MFD_CLOEXEC)),
      trace_(::memfd_create("py-spy-trace", MFD_CLOEXEC)),
      memory_(stacks::may_read_memory(pid) ? common::Fd{} : stacks::open_memory(pid)),
      started_(Clock::now()) {
  // A sample costs far more when we must do each of its reads.
  const std::int64_t rate = std::chrono::seconds{1} / (memory_ ? 2 * period : period);
  child_.emplace(std::vector<std::string>{py_spy, "record", "--nonblocking", "--idle", "--threads",
                                          "--full-filenames", "--format", "chrometrace", "--output",
                                          "/proc/self/fd/3", "--rate",
                                          std::to_string(std::max<std::int64_t>(rate, 1)), "--pid",
                                          std::to_string(pid)},
                 stacks::AssistedChild::Files{messages_.get(), trace_.get(), memory_.get()});
}

bool PythonRecorder::has_failed() const {
  return child_->has_exited_by(Clock::now()) && ::lseek(trace_.get(), 0, SEEK_END) <= 0;
}

PythonRecorder::Result PythonRecorder::finish(StackTable& table) {
  const Clock::time_point asked = Clock::now();
  const bool was_running = !child_->has_exited_by(asked);
  child_->signal(SIGINT);
  if (!child_->has_exited_by(asked + kLongestWriting)) return {.error = "py-spy gave no answer"};
  Result result{read_python_trace(content_of(trace_, kLargestTrace), pid_, table), started_};
  // py-spy's clock began after we started it, and it stopped after we asked it to. Of these two
  // bounds on the beginning, the later is the closer.
  if (was_running) result.began = std::max(started_, asked - result.trace.end);
  if (result.trace.changes.empty()) {
    const std::string said = content_of(messages_, 4096);
    // The second is for an argument that an older py-spy does not know.
    const std::size_t error = std::min(said.find("Error:"), said.find("error:"));
    result.error = error == std::string::npos
                       ? "py-spy recorded nothing"
                       : "py-spy said " +
                             common::in_quotes(said.substr(error, said.find('\n', error) - error));
  }
  return result;
}

}  // namespace tether::profile

#include "daemon/runtime/loop/process_watch.h"

#include <poll.h>

#include <cerrno>

#include "common/os/process.h"

namespace tether::runtime {
namespace {

class ProcessWatch {
 public:
  ProcessWatch(Loop& loop, core::ProcessId process, Action on_death)
      : loop_(loop),
        process_{process.pid, process.start_ticks},
        on_death_(std::move(on_death)),
        later_(loop) {
    open();
  }

 private:
  void open() {
    pidfd_ = os::open_process(process_);
    if (pidfd_) {
      watch_.emplace(loop_, pidfd_.get()).when_readable(on_death_);
    } else if (errno == ESRCH) {
      later_.start(core::Duration{}, on_death_);
    } else {
      // To be out of descriptors is no proof of death.
      later_.start(std::chrono::seconds{1}, [this] { open(); });
    }
  }

  Loop& loop_;
  os::ProcessId process_;
  Action on_death_;
  Timer later_;
  common::Fd pidfd_;
  std::optional<Watch> watch_;
};

}  // namespace

bool has_died(core::ProcessId process) {
  const common::Fd pidfd = os::open_process({process.pid, process.start_ticks});
  if (!pidfd) return errno == ESRCH;
  pollfd exited{.fd = pidfd.get(), .events = POLLIN};
  return ::poll(&exited, 1, 0) > 0;
}

Hold watch_process(Loop& loop, core::ProcessId process, Action on_death) {
  return std::make_shared<ProcessWatch>(loop, process, std::move(on_death));
}

}  // namespace tether::runtime

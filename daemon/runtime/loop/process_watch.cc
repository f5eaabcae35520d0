#include "daemon/runtime/loop/process_watch.h"

#include "common/os/process_handle.h"

namespace tether::runtime {
namespace {

class ProcessWatch {
 public:
  ProcessWatch(Loop& loop, core::ProcessId process, Action on_death)
      : process_({process.pid, process.start_ticks}), on_death_(std::move(on_death)), later_(loop) {
    if (process_.exit_fd() >= 0) {
      watch_.emplace(loop, process_.exit_fd()).when_readable(on_death_);
    } else {
      check();
    }
  }

 private:
  void check() {
    if (process_.has_exited()) return later_.start(core::Duration{}, on_death_);
    // All watches check at the same moments, so that the loop wakes once for them all.
    const core::Time time = now().time;
    later_.start(time - time.time_since_epoch() % os::kExitCheckPeriod + os::kExitCheckPeriod,
                 [this] { check(); });
  }

  os::ProcessHandle process_;
  Action on_death_;
  Timer later_;
  std::optional<Watch> watch_;
};

}  // namespace

bool has_died(core::ProcessId process) {
  return os::ProcessHandle{{process.pid, process.start_ticks}}.has_exited();
}

Hold watch_process(Loop& loop, core::ProcessId process, Action on_death) {
  return std::make_shared<ProcessWatch>(loop, process, std::move(on_death));
}

}  // namespace tether::runtime

#include "daemon/runtime/loop/process_watch.h"

#include "common/os/process_handle.h"

namespace tether::runtime {
namespace {

constexpr std::chrono::milliseconds kRareCheckPeriod{3000};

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

  void add_open_calls(int count) {
    open_calls_ += count;
    // The timer is not due if there is a pidfd, or if the death has been told.
    if (later_.due()) check();
  }

 private:
  void check() {
    if (process_.has_exited()) return later_.start(core::Duration{}, on_death_);
    const auto period = open_calls_ > 0 ? kRareCheckPeriod : os::kExitCheckPeriod;
    // All watches check at the same moments, so that the loop wakes once for them all.
    const core::Time time = now().time;
    later_.start(time - time.time_since_epoch() % period + period, [this] { check(); });
  }

  os::ProcessHandle process_;
  Action on_death_;
  Timer later_;
  std::optional<Watch> watch_;
  int open_calls_ = 0;
};

}  // namespace

bool has_died(core::ProcessId process) {
  return os::ProcessHandle{{process.pid, process.start_ticks}}.has_exited();
}

Hold check_rarely(const Hold& watch) {
  const auto known = std::static_pointer_cast<ProcessWatch>(watch);
  known->add_open_calls(1);
  return hold_until([weak = std::weak_ptr{known}] {
    if (const auto alive = weak.lock()) alive->add_open_calls(-1);
  });
}

Hold watch_process(Loop& loop, core::ProcessId process, Action on_death) {
  return std::make_shared<ProcessWatch>(loop, process, std::move(on_death));
}

}  // namespace tether::runtime

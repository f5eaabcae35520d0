#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/os/process.h"
#include "daemon/keeper/task/late_signals.h"

namespace tether::keeper {

// A task's processes: everything below the calling process, which is their subreaper.
class Tree {
 public:
  explicit Tree(os::ProcessId keeper) : keeper_(keeper) {}

  void set_first(os::ProcessId first) { first_ = first; }

  // Notes a signal that the keeper got. Its sender is signalling every process, as Slurm may, so
  // the task has got it too.
  void note_own_signal(int signal);
  // Does nothing if it would repeat a signal that was noted just now.
  void signal_first(int signal);
  void signal_all(int signal) const;

  // Sends `signal` and SIGCONT to the first process, or to all, but to none a second time. Unless
  // `at_once`, those that late_signals.h describes are left for send_late_signals().
  void ask_first_to_stop(int signal);
  void ask_all_to_stop(int signal, bool at_once);

  // The same for orphans that have not had the signal, and for their descendants. Such an orphan
  // was being forked while the others were signalled. The new children of a living process are left
  // alone, because they may be part of its clean-up.
  void ask_orphans_to_stop(int signal, bool at_once);

  // Signals those that need wait no longer. Returns whether any still wait.
  bool send_late_signals(int signal);

  // One round of SIGKILL. Returns those that it found alive.
  std::vector<os::Process> kill_all();

  // Returns when all are stopped, or after two seconds.
  void freeze() const;
  void thaw() const;

  // How many of those asked or killed were no longer below the first process.
  std::uint32_t leftovers() const { return leftovers_; }

 private:
  struct Member {
    os::Process process;
    os::ProcessId top;  // The keeper's child that it is, or descends from.
  };

  struct OwnSignals {
    int count = 0;
    std::chrono::nanoseconds latest{};
  };

  std::vector<Member> members() const;
  bool is_new(const Member& member);
  void ask_to_stop(const std::vector<Member>& asked, int signal, bool at_once);

  os::ProcessId keeper_;
  os::ProcessId first_;
  std::set<os::ProcessId> told_;  // Those in `late_` too.
  LateSignals late_;
  std::map<int, OwnSignals> own_signals_;
  std::uint32_t leftovers_ = 0;
};

}  // namespace tether::keeper

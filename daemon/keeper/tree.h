#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/os/process.h"

namespace tether::keeper {

// A task's processes: everything below the calling process, which is their subreaper.
class Tree {
 public:
  explicit Tree(os::ProcessId keeper) : keeper_(keeper) {}

  void set_first(os::ProcessId first) { first_ = first; }

  // Nobody signals a keeper by itself. So the sender goes through all processes, as Slurm may, and
  // the task has this signal too.
  void note_own_signal(int signal);
  // Does nothing if it would repeat a signal that was noted just now.
  void signal_first(int signal);
  void signal_all(int signal) const;

  // Sends `signal` and SIGCONT to the first process, or to all, but to none a second time.
  void ask_first_to_stop(int signal);
  void ask_all_to_stop(int signal);

  // The same for orphans that have not had the signal, and for their descendants. Such an orphan
  // was being forked while the others were signalled. The new children of a living process are left
  // alone, because they may be part of its clean-up.
  void ask_orphans_to_stop(int signal);

  // One round of SIGKILL. Returns those that it found alive.
  std::vector<os::Process> kill_all();

  // Returns when all are stopped, or after two seconds.
  void freeze() const;
  void thaw() const;

  // How many of those asked or killed were no longer below the first process.
  std::uint32_t stragglers() const { return stragglers_; }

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

  os::ProcessId keeper_;
  os::ProcessId first_;
  std::set<os::ProcessId> told_;
  std::map<int, OwnSignals> own_signals_;
  std::uint32_t stragglers_ = 0;
};

}  // namespace tether::keeper

// Signalling one very process and waiting for its exit, with or without pidfds.
#pragma once

#include <poll.h>

#include <chrono>

#include "common/fd.h"
#include "common/os/process.h"

namespace tether::os {

// Whether pidfds can be opened, signalled and polled. The kernel is asked only once. Linux before
// 5.3 has none, a sandbox may forbid them, and some kernels of RHEL 8 cannot poll them.
bool has_pidfds();

// How often to ask a handle that has no exit_fd() whether its process has exited.
inline constexpr std::chrono::milliseconds kExitCheckPeriod{100};

// Holds a pidfd if one can be had. Otherwise each use first checks the start time in /proc.
class ProcessHandle {
 public:
  explicit ProcessHandle(ProcessId id);

  // False if the process is gone or may not be signalled. A process that /proc hides cannot be
  // identified, so it is signalled only if it is our own child.
  bool signal(int number) const;

  // True also for a zombie. False if it is not known, as when we are out of descriptors.
  bool has_exited() const;

  // Becomes readable at the exit. Negative if there is no pidfd.
  int exit_fd() const { return pidfd_.get(); }

  // Waits for the exit, for an event of `other` or for the timeout. Returns has_exited().
  bool await_exit(std::chrono::milliseconds timeout, pollfd* other = nullptr) const;

  // A copy of one of the process's descriptors. Empty if it cannot be had, as before Linux 5.6.
  common::Fd copy_descriptor(int fd) const;

 private:
  ProcessId id_;
  common::Fd pidfd_;
  bool is_identified_ = false;  // The pidfd is known to be for `id_`.
};

}  // namespace tether::os

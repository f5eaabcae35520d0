#include "common/os/clock.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "common/fd.h"

namespace tether::os {

std::chrono::nanoseconds monotonic_now() {
  // Straight from the kernel: a preloaded library that fakes the date shifts this clock too, and
  // then a daemon would disagree with the keepers that an earlier one started.
  timespec now{};
  ::syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
  return std::chrono::seconds{now.tv_sec} + std::chrono::nanoseconds{now.tv_nsec};
}

std::chrono::nanoseconds wall_now() { return std::chrono::system_clock::now().time_since_epoch(); }

const std::string& boot_id() {
  static const std::string id =
      common::read_file("/proc/sys/kernel/random/boot_id", 36).value_or("unknown");
  return id;
}

}  // namespace tether::os

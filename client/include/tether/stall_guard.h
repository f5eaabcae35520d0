// A deadline on a piece of code, which the daemon watches from outside the process.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "tether/member.h"

namespace tether {

namespace detail {
class GuardTable;
}

struct GuardOptions {
  // Runs once, on a thread of the library, if the guard expires.
  std::function<void()> callback{};
  bool warn_only = false;  // Record the stall and its stacks, but do not stop the group.
};

// If it still exists after `duration`, the group has stalled, even if the whole process is frozen.
// Guards nest, and work on any thread; a member may have 1,024 at once. Only the first, and one
// much shorter than any before, talks to the daemon: the rest make no system call.
class StallGuard {
 public:
  // The member must have a group. What is past 96 bytes of `name` is cut off.
  StallGuard(const Member& member, std::string_view name, Duration duration);
  StallGuard(const Member& member, std::string_view name, Duration duration,
             std::function<void()> callback);
  StallGuard(const Member& member, std::string_view name, Duration duration, GuardOptions options);

  StallGuard(const StallGuard&) = delete;
  StallGuard& operator=(const StallGuard&) = delete;
  // Waits for the callback if it is running, unless called from inside a callback.
  ~StallGuard();

 private:
  std::function<void()> callback_;
  detail::GuardTable* table_;
  std::uint64_t serial_;
};

}  // namespace tether

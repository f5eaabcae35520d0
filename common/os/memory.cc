#include "common/os/memory.h"

#include <algorithm>

#include "common/os/cgroup.h"

namespace tether::os {

std::optional<MemoryRoom> memory_room() {
  const Cgroup proc{"/proc"};  // Its file has lines of the same form as a cgroup's.
  const std::optional<std::uint64_t> available_kib = proc.number("meminfo", "MemAvailable:");
  const std::optional<std::uint64_t> total_kib = proc.number("meminfo", "MemTotal:");
  if (!available_kib || !total_kib) return std::nullopt;
  MemoryRoom room{*available_kib << 10, *total_kib << 10};
  if (const std::optional<MemoryCgroup> cgroup = MemoryCgroup::find_own()) {
    room.available = std::min(room.available, cgroup->available().value_or(UINT64_MAX));
    room.total = std::min(room.total, cgroup->limit().value_or(UINT64_MAX));
  }
  return room;
}

}  // namespace tether::os

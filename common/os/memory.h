#pragma once

#include <cstdint>
#include <optional>

namespace tether::os {

// In bytes.
struct MemoryRoom {
  std::uint64_t available = 0;  // It includes caches that the kernel can drop.
  std::uint64_t total = 0;
};

// The machine's memory, or that of the calling process's cgroup where that is less.
std::optional<MemoryRoom> memory_room();

}  // namespace tether::os

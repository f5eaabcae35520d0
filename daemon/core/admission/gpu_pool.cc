#include "daemon/core/admission/gpu_pool.h"

#include <algorithm>

namespace tether::core {

std::optional<GpuPool::Devices> GpuPool::try_to_take(const Devices& all, std::size_t count) {
  Devices free;
  for (const std::string& device : all) {
    if (free.size() < count && !taken_.contains(device) && !is_held_by_unkillable(device)) {
      free.push_back(device);
    }
  }
  if (free.size() < count) return std::nullopt;
  take(free);
  return free;
}

void GpuPool::give_back(const Devices& devices) {
  for (const std::string& device : devices) taken_.erase(device);
}

void GpuPool::hold_for_unkillable(const AttemptKey& key, Devices devices) {
  held_by_unkillable_[key] = std::move(devices);
}

bool GpuPool::is_held_by_unkillable(const std::string& device) const {
  return std::ranges::any_of(held_by_unkillable_, [&](const auto& held) {
    return std::ranges::count(held.second, device) > 0;
  });
}

}  // namespace tether::core

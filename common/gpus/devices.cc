#include "common/gpus/devices.h"

#include <fmt/format.h>
#include <unistd.h>

#include <stdexcept>

#include "common/gpus/visible_gpus.h"

namespace tether::common {

std::vector<std::string> find_gpus(const std::string& devices) {
  constexpr int kMinors = 254;  // The driver keeps the last two for itself.
  std::vector<std::string> gpus;
  if (::access((devices + "/nvidiactl").c_str(), R_OK | W_OK) != 0) return gpus;
  // To open a device can take seconds. This tells as well what a container or a cgroup hides.
  for (int minor = 0; minor < kMinors; ++minor) {
    if (::access(fmt::format("{}/nvidia{}", devices, minor).c_str(), R_OK | W_OK) == 0) {
      gpus.push_back(std::to_string(gpus.size()));
    }
  }
  return gpus;
}

std::vector<std::string> usable_gpus() {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) environment.emplace_back(*entry);
  if (auto visible = visible_gpus(environment)) return std::move(visible->devices);
  std::vector<std::string> gpus = find_gpus();
  if (gpus.empty() && ::access("/dev/kfd", R_OK | W_OK) == 0) {
    throw std::runtime_error("tether cannot find AMD's GPUs; list them in ROCR_VISIBLE_DEVICES");
  }
  return gpus;
}

}  // namespace tether::common

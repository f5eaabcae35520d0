#include "daemon/runtime/config/gpus.h"

#include <fmt/format.h>
#include <unistd.h>

namespace tether::runtime {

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

}  // namespace tether::runtime

// The variables with which CUDA and ROCm hide devices from a program.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tether::common {

struct VisibleGpus {
  std::string variable;              // The one that decides.
  std::vector<std::string> entries;  // As it lists them.
  // The same, as the machine names them. They differ if the entries count within the list of
  // ROCR_VISIBLE_DEVICES.
  std::vector<std::string> devices;
};

// The devices that a program with these KEY=VALUE entries sees, at most 256. Nothing if no variable
// hides any.
std::optional<VisibleGpus> visible_gpus(const std::vector<std::string>& environment);

// The KEY=VALUE entries to put in `environment`, so that a program sees only `devices`.
std::vector<std::string> gpu_variables(const std::vector<std::string>& environment,
                                       const std::vector<std::string>& devices);

}  // namespace tether::common

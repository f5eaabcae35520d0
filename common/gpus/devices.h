#pragma once

#include <string>
#include <vector>

namespace tether::common {

// The GPUs that the NVIDIA driver lets this process use, numbered from 0 as CUDA numbers them.
std::vector<std::string> find_gpus(const std::string& devices = "/dev");

// The devices that this process would see: those that its variables list, or else find_gpus().
// Throws std::runtime_error if there is no such variable and the machine has AMD's GPUs.
std::vector<std::string> usable_gpus();

}  // namespace tether::common

#pragma once

#include <string>
#include <vector>

namespace tether::runtime {

// The GPUs that the NVIDIA driver lets this process use, numbered from 0 as CUDA numbers them.
std::vector<std::string> find_gpus(const std::string& devices = "/dev");

}  // namespace tether::runtime

#include "common/gpus/visible_gpus.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <string_view>

#include "common/parse_number.h"

namespace tether::common {
namespace {

constexpr const char* kCuda = "CUDA_VISIBLE_DEVICES";
// ROCm first applies kRocr. HIP then picks from what is left by kHip, or else by kCuda, and OpenCL
// by kOrdinal.
constexpr const char* kRocr = "ROCR_VISIBLE_DEVICES";
constexpr const char* kHip = "HIP_VISIBLE_DEVICES";
constexpr const char* kOrdinal = "GPU_DEVICE_ORDINAL";

constexpr std::size_t kMostVisibleGpus = 256;
constexpr std::size_t kLongestGpuName = 128;

// A number, a UUID or the name of a MIG instance. Nothing for any other text.
std::optional<std::string> gpu_name(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  text = text.substr(0, text.find_last_not_of(' ') + 1);
  if (const auto index = common::parse_number<std::uint32_t>(text)) return std::to_string(*index);
  const bool is_name = (text.starts_with("GPU-") || text.starts_with("MIG-")) && text.size() > 4 &&
                       text.size() <= kLongestGpuName &&
                       std::ranges::all_of(text, [](unsigned char c) {
                         return std::isalnum(c) != 0 || c == '-' || c == '/';
                       });
  return is_name ? std::optional{std::string{text}} : std::nullopt;
}

// Nothing if the variable is not set. As for CUDA, the list ends before an entry that names no
// device, such as "-1".
std::optional<std::vector<std::string>> gpus_in(const std::vector<std::string>& environment,
                                                const std::string& variable) {
  const std::string key = variable + "=";
  const auto entry =
      std::ranges::find_if(environment, [&](const auto& text) { return text.starts_with(key); });
  if (entry == environment.end()) return std::nullopt;
  std::vector<std::string> names;
  std::string_view rest = std::string_view{*entry}.substr(key.size());
  while (names.size() < kMostVisibleGpus) {
    const std::size_t comma = std::min(rest.find(','), rest.size());
    std::optional<std::string> name = gpu_name(rest.substr(0, comma));
    if (!name) break;
    if (std::ranges::count(names, *name) == 0) names.push_back(std::move(*name));
    rest.remove_prefix(std::min(comma + 1, rest.size()));
  }
  return names;
}

// Slurm puts one list in the variables of all makers, so entries of kCuda that are also in kRocr's
// list are the machine's own names, and not places in that list.
void count_within(const std::vector<std::string>& outer, VisibleGpus& visible) {
  const auto is_in_outer = [&](const auto& entry) { return std::ranges::count(outer, entry) > 0; };
  if (visible.variable != kHip && std::ranges::all_of(visible.entries, is_in_outer)) return;
  std::vector<std::string> devices;
  for (const std::string& entry : visible.entries) {
    const std::optional<std::uint32_t> index = common::parse_number<std::uint32_t>(entry);
    if (!index || *index >= outer.size()) return;
    devices.push_back(outer[*index]);
  }
  visible.devices = std::move(devices);
}

}  // namespace

std::optional<VisibleGpus> visible_gpus(const std::vector<std::string>& environment) {
  const auto outer = gpus_in(environment, kRocr);
  for (const char* variable : {kHip, kCuda, kOrdinal}) {
    const auto entries = gpus_in(environment, variable);
    if (!entries) continue;
    VisibleGpus visible{variable, *entries, *entries};
    if (outer) count_within(*outer, visible);
    return visible;
  }
  return outer ? std::optional{VisibleGpus{kRocr, *outer, *outer}} : std::nullopt;
}

std::vector<std::string> gpu_variables(const std::vector<std::string>& environment,
                                       const std::vector<std::string>& devices) {
  const VisibleGpus visible = visible_gpus(environment).value_or(VisibleGpus{});
  std::vector<std::string> variables;
  const auto set = [&](const char* variable, const std::vector<std::string>& list) {
    variables.push_back(fmt::format("{}={}", variable, fmt::join(list, ",")));
  };
  std::vector<std::string> entries;
  for (const std::string& device : devices) {
    const auto place = std::ranges::find(visible.devices, device);
    if (visible.variable == kRocr) {
      entries.push_back(std::to_string(entries.size()));
    } else if (place != visible.devices.end()) {
      entries.push_back(visible.entries[place - visible.devices.begin()]);
    } else {
      entries.push_back(device);
    }
  }
  if (visible.variable == kRocr) set(kRocr, devices);
  set(kCuda, entries);
  for (const char* variable : {kHip, kOrdinal}) {
    if (gpus_in(environment, variable)) set(variable, entries);
  }
  return variables;
}

}  // namespace tether::common

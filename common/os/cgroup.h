// A folder of the cgroup v2 file system. Failures return false or an empty value, and set errno.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tether::os {

struct Cgroup {
  std::string folder;

  bool write(std::string_view file, std::string_view text) const;
  std::optional<std::string> read(std::string_view file) const;
  // The number after `key` in a file of "KEY NUMBER" lines, or with no key the file's only number.
  std::optional<std::uint64_t> number(std::string_view file, std::string_view key = "") const;
};

// The folder of the calling process's cgroup.
std::optional<std::string> own_cgroup();

}  // namespace tether::os

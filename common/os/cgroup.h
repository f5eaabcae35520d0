// A folder of a cgroup file system. Failures return false or an empty value, and set errno.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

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

// The cgroup, of version 1 or 2, that accounts for the calling process's memory. It is only read.
class MemoryCgroup {
 public:
  static std::optional<MemoryCgroup> find_own();

  // How many of its processes the kernel has ever killed for lack of memory.
  std::optional<std::uint64_t> kills() const;
  // The lowest limit of this cgroup and those above it, in bytes.
  std::optional<std::uint64_t> limit() const;
  // How many more bytes fit under all those limits, once the files in memory have been dropped.
  std::optional<std::uint64_t> available() const;

 private:
  MemoryCgroup(std::string folder, bool is_v1) : cgroup_{std::move(folder)}, is_v1_(is_v1) {}

  Cgroup cgroup_;
  bool is_v1_;
};

}  // namespace tether::os

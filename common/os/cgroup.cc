#include "common/os/cgroup.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include <fmt/format.h>
#include "common/fd.h"

namespace tether::os {
namespace {

constexpr std::string_view kMountPoint = "/sys/fs/cgroup";

// The folder, and then those above it as far as the mount point.
std::vector<std::string> folders_up_from(std::string folder) {
  std::vector<std::string> folders;
  for (; folder.size() >= kMountPoint.size(); folder.resize(folder.rfind('/'))) {
    folders.push_back(folder);
  }
  return folders;
}

// The folder of the line of /proc/self/cgroup that has `label` before its path.
std::optional<std::string> listed_folder(std::string_view label, std::string_view subfolder) {
  const std::string text = "\n" + common::read_file("/proc/self/cgroup").value_or("");
  const std::size_t at = text.find(label);
  if (at == std::string::npos) return std::nullopt;
  const std::size_t path = at + label.size();
  return fmt::format("{}{}{}", kMountPoint, subfolder,
                     text.substr(path, text.find('\n', path) - path));
}

std::optional<std::uint64_t> own_limit(const Cgroup& cgroup, bool is_v1) {
  // For no limit, version 1 has a number near 2^63, and version 2 has "max", which reads as 0.
  constexpr std::uint64_t kNoLimit = std::uint64_t{1} << 62;
  const auto bytes = cgroup.number(is_v1 ? "memory.limit_in_bytes" : "memory.max");
  return bytes > 0U && *bytes < kNoLimit ? bytes : std::nullopt;
}

}  // namespace

bool Cgroup::write(std::string_view file, std::string_view text) const {
  const common::Fd fd{::open(fmt::format("{}/{}", folder, file).c_str(), O_WRONLY | O_CLOEXEC)};
  return fd && common::write_all(fd.get(), text);
}

std::optional<std::string> Cgroup::read(std::string_view file) const {
  return common::read_file(fmt::format("{}/{}", folder, file));
}

std::optional<std::uint64_t> Cgroup::number(std::string_view file, std::string_view key) const {
  const std::string text = "\n" + read(file).value_or("");
  const std::string label = key.empty() ? "\n" : fmt::format("\n{} ", key);
  const std::size_t at = text.find(label);
  if (at == std::string::npos || text.size() == 1) return std::nullopt;
  return std::strtoull(&text[at + label.size()], nullptr, 10);
}

std::optional<std::string> own_cgroup() { return listed_folder("\n0::", ""); }

// The listed folder may lack the controller, and in a container it may not be there at all. The
// nearest one above it then does the counting.
std::optional<MemoryCgroup> MemoryCgroup::find_own() {
  for (const bool is_v1 : {true, false}) {
    const auto listed = is_v1 ? listed_folder(":memory:", "/memory") : own_cgroup();
    for (std::string& folder : folders_up_from(listed.value_or(""))) {
      if (MemoryCgroup found{std::move(folder), is_v1}; found.kills()) return found;
    }
  }
  return std::nullopt;
}

std::optional<std::uint64_t> MemoryCgroup::kills() const {
  return cgroup_.number(is_v1_ ? "memory.oom_control" : "memory.events", "oom_kill");
}

std::optional<std::uint64_t> MemoryCgroup::limit() const {
  std::optional<std::uint64_t> lowest;
  for (std::string& folder : folders_up_from(cgroup_.folder)) {
    const std::optional<std::uint64_t> bytes = own_limit({std::move(folder)}, is_v1_);
    if (bytes) lowest = std::min(*bytes, lowest.value_or(*bytes));
  }
  return lowest;
}

std::optional<std::uint64_t> MemoryCgroup::available() const {
  std::optional<std::uint64_t> lowest;
  for (std::string& folder : folders_up_from(cgroup_.folder)) {
    const Cgroup each{std::move(folder)};
    std::optional<std::uint64_t> room = own_limit(each, is_v1_);
    if (!room) continue;
    for (const std::string key : {"active_file", "inactive_file"}) {
      *room += each.number("memory.stat", is_v1_ ? "total_" + key : key).value_or(0);
    }
    const auto used = each.number(is_v1_ ? "memory.usage_in_bytes" : "memory.current");
    *room -= std::min(*room, used.value_or(0));
    lowest = std::min(*room, lowest.value_or(*room));
  }
  return lowest;
}

}  // namespace tether::os

#include "common/os/cgroup.h"

#include <fcntl.h>

#include <cstdlib>

#include <fmt/format.h>
#include "common/fd.h"

namespace tether::os {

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

std::optional<std::string> own_cgroup() {
  const std::string text = "\n" + common::read_file("/proc/self/cgroup").value_or("");
  const std::size_t at = text.find("\n0::");
  if (at == std::string::npos) return std::nullopt;
  return "/sys/fs/cgroup" + text.substr(at + 4, text.find('\n', at + 1) - at - 4);
}

}  // namespace tether::os

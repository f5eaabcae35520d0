#include "daemon/runtime/home/layout.h"

#include <fmt/format.h>

#include <sstream>

namespace tether::runtime {
namespace {

constexpr std::string_view kRoleLetters = "tcrpshfemkw";

// A letter for the role, and the index: "t3".
std::string series_name(const core::AttemptKey& key) {
  return fmt::format("{}{}", kRoleLetters.at(core::number(key.role)), key.index);
}

// The same with the attempt: "t3-1".
std::string attempt_name(const core::AttemptKey& key) {
  return fmt::format("{}-{}", series_name(key), key.attempt);
}

}  // namespace

std::string Layout::keeper_socket(const core::AttemptKey& key) const {
  return fmt::format("{}/{}{}", sockets_root(), number(key.group), attempt_name(key));
}

std::optional<core::AttemptKey> Layout::attempt_at_socket(const std::string& name) {
  core::AttemptKey key;
  std::uint64_t group = 0;
  char letter = 0;
  char dash = 0;
  std::istringstream parts{name};
  parts >> group >> letter >> key.index >> dash >> key.attempt;
  const std::size_t role = kRoleLetters.find(letter);
  if (parts.fail() || !parts.eof() || dash != '-' || role == std::string_view::npos) {
    return std::nullopt;
  }
  key.group = core::GroupId{group};
  key.role = static_cast<core::Role>(role);
  return key;
}

std::string Layout::pinned(const std::string& path) const {
  return path.starts_with(home.folder + "/")
             ? folder->pinned_path() + path.substr(home.folder.size())
             : path;
}

std::string Layout::group_folder(core::GroupId group) const {
  return fmt::format("{}/{}", groups_root(), number(group));
}

std::string Layout::hook_folder(core::GroupId group) const {
  return fmt::format("{}/{}", hooks_root(), number(group));
}

std::string Layout::record_name(const core::AttemptKey& key) { return attempt_name(key); }

std::string Layout::record(const core::AttemptKey& key) const {
  return (key.role == core::Role::hook ? hook_folder(key.group) : group_folder(key.group)) + "/" +
         attempt_name(key);
}

std::string Layout::pruning_mark(const core::AttemptKey& key) const {
  return fmt::format("{}/{}-pruned", group_folder(key.group), series_name(key));
}

std::string Layout::cgroup_name(const core::AttemptKey& key) const {
  return fmt::format("group{}-{}", number(key.group), attempt_name(key));
}

}  // namespace tether::runtime

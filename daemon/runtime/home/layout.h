#pragma once

#include <string>

#include "common/home.h"
#include "daemon/core/types.h"

namespace tether::runtime {

// Where things are in a daemon's home. Running keepers and stored groups depend on these names.
struct Layout {
  common::Home home;

  std::string database() const { return home.folder + "/state.db"; }
  std::string scratch_root() const { return home.folder + "/tmp"; }
  std::string groups_root() const { return home.folder + "/groups"; }
  std::string hooks_root() const { return home.folder + "/on_end"; }
  std::string sockets_root() const { return home.socket_folder + "/k"; }

  std::string group_folder(core::GroupId group) const {
    return groups_root() + "/" + std::to_string(number(group));
  }
  std::string hook_folder(core::GroupId group) const {
    return hooks_root() + "/" + std::to_string(number(group));
  }
  std::string record(const core::AttemptKey& key) const {
    return (key.role == core::Role::hook ? hook_folder(key.group) : group_folder(key.group)) + "/" +
           attempt_name(key);
  }
  std::string keeper_socket(const core::AttemptKey& key) const {
    return sockets_root() + "/" + std::to_string(number(key.group)) + attempt_name(key);
  }

  std::string cgroup_name(const core::AttemptKey& key) const {
    return "group" + std::to_string(number(key.group)) + "-" + attempt_name(key);
  }

 private:
  // A letter for the role, the index and the attempt: "t3-1".
  static std::string attempt_name(const core::AttemptKey& key) {
    constexpr std::string_view kLetters = "tcrpsh";
    return kLetters.at(core::number(key.role)) + std::to_string(key.index) + "-" +
           std::to_string(key.attempt);
  }
};

}  // namespace tether::runtime

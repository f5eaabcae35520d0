#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/home.h"
#include "daemon/core/model/types.h"
#include "daemon/runtime/home/home_folder.h"

namespace tether::runtime {

// Where things are in a daemon's home. Running keepers and stored groups depend on these names.
struct Layout {
  common::Home home;
  std::shared_ptr<HomeFolder> folder;

  // These paths are for SQLite and for other processes. Once the home is lost, they may lead to
  // another daemon's files.
  std::string database() const { return home.folder + "/state.db"; }
  std::string scratch_root() const { return home.folder + "/tmp"; }
  std::string sockets_root() const { return home.socket_folder + "/k"; }
  std::string keeper_socket(const core::AttemptKey& key) const;
  // The attempt whose keeper listens on the socket of that name.
  static std::optional<core::AttemptKey> attempt_at_socket(const std::string& name);

  // These are pinned to the daemon's own folder. HomeFolder::unpinned() turns one into a path for
  // another process, or for a message.
  std::string pinned(const std::string& path) const;
  std::string groups_root() const { return folder->pinned_path() + "/groups"; }
  std::string hooks_root() const { return folder->pinned_path() + "/on_end"; }
  std::string group_folder(core::GroupId group) const;
  std::string hook_folder(core::GroupId group) const;
  static std::string record_name(const core::AttemptKey& key);
  std::string record(const core::AttemptKey& key) const;
  // An empty file that exists if earlier attempts of the same task have been pruned.
  std::string pruning_mark(const core::AttemptKey& key) const;

  std::string cgroup_name(const core::AttemptKey& key) const;
};

}  // namespace tether::runtime

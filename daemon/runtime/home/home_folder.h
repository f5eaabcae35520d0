#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "common/fd.h"
#include "common/os/file_id.h"

namespace tether::runtime {

// The folder that was the daemon's home when it started. Someone may remove it, and a new daemon
// may then make another at the same path. Any thread may use this.
class HomeFolder {
 public:
  // Throws std::system_error.
  explicit HomeFolder(std::string path);

  int fd() const { return folder_.get(); }
  os::FileId id() const { return id_; }

  // A path that leads to this very folder, whatever happens to its name. It is valid only in this
  // process.
  const std::string& pinned_path() const { return pinned_path_; }
  // `text`, with the folder's real path in place of the pinned one.
  std::string unpinned(std::string text) const;

  // From now on the home also counts as lost if this file is removed or replaced. Call it once,
  // before other threads use the folder.
  void depend_on(const std::string& file);

  // These two look at the disk, and may block. A home that is lost stays lost.
  bool is_in_place() const { return !os::is_gone_from(path_, id_); }
  bool check_lost();
  // The last result of check_lost().
  bool is_lost() const { return lost_; }

 private:
  std::string path_;
  common::Fd folder_;
  os::FileId id_;
  std::string pinned_path_;
  std::string vital_path_;
  std::optional<os::FileId> vital_file_;
  std::atomic<bool> lost_ = false;
};

}  // namespace tether::runtime
